"""From rows to predictions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.machine import ProcessLock
from nntrain.core.types import Array
from nntrain.data.dataset import Dataset
from nntrain.data.options import Source
from nntrain.data.reading.schema import Schema
from nntrain.data.reading.sources import require_present
from nntrain.model.member import Member
from nntrain.network.head import Head
from nntrain.tasks import Decision, Results, Task


@dataclass(frozen=True, repr=False)
class Model:
    """Rows to predict are a path, an array, a pandas or Polars frame, or a list of dicts."""

    schema: Schema
    head: Head
    members: Sequence[Member]
    baseline: tuple[float, ...]
    """The training rows' class shares or mean: the answer of a model that knows nothing."""
    decision: Decision
    validation_members: Sequence[Member] = ()
    """With a split by time, the members that held out the latest rows. They only give the
    validation score, as `members` were then trained again on all rows."""
    _busy: ProcessLock = field(default_factory=ProcessLock, init=False, compare=False)

    def __repr__(self) -> str:
        return f"<nntrain.Model of {self.task.name!r}, members: {len(self.members)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        parts = self.members, self.baseline, self.decision, self.validation_members
        return Model, (self.schema, self.head, *parts)

    @cached_property
    def task(self) -> Task:
        return self.schema.target

    @cached_property
    def classes(self) -> list[Any] | None:
        """The classes, in the order of `predict_proba`'s columns. None for regression."""
        labels = self.task.labels()
        return None if labels is None else list(labels.tolist())

    def predict(self, rows: Any) -> Array:
        """A class or a number for each row; several numbers where the target has several."""
        return self._for_all(rows, lambda own: self.task.predictions(own, self.decision))

    def predict_proba(self, rows: Any) -> Array:
        if not self.task.label_names:
            raise InputError("This model predicts numbers, not classes. Call predict instead.")
        return self._for_all(rows, np.asarray)

    @property
    def scored_members(self) -> Sequence[Member]:
        """The members that give the validation score."""
        return self.validation_members or self.members

    def member_for(self, fold: int) -> Member:
        """The member that a new run's `fold` starts from, whatever the number of folds."""
        return self.members[fold % len(self.members)]

    def chunks(self, rows: Any, **options: Any) -> Iterator[Dataset]:
        """Read `rows` as the training data was read. See `Schema.chunks` for the options."""
        source = Source(rows) if isinstance(rows, Mapping) else Source.of(rows)
        require_present(source)
        return self.schema.chunks(source, **options)

    def estimate(self, x: Array) -> Array:
        """Probabilities or numbers for rows of `Dataset.x`, from the members' mean score."""
        self.head.require_tokens(x)
        result = np.empty((len(x), len(self.baseline)), order="F")

        def work(some: slice, thread: int) -> None:
            rows = np.arange(some.start, some.stop)
            first, *others = (
                self.scores(m, m.block_outputs(x, rows, thread)) for m in self.members
            )
            result[some] = self.finish(sum(others, first) / len(self.members))

        with self._busy.lock:
            self.members[0].network.in_blocks(len(x), work, len(self.members))
        if (edges := self._trend_edges) is not None:
            outside = (x < edges[0]) | (x > edges[1])
            if np.count_nonzero(outside):
                rows = outside.any(axis=1)
                result[rows] = self._extended(result[rows], x[rows])
        return result

    def results(self, x: Array, truth: Array) -> Results:
        task, blocks = self.task, self.task.blocks(len(x))
        parts = [
            task.results(truth[some], self.estimate(x[some]), self.decision) for some in blocks
        ]
        return Results.joined(parts)

    def baseline_results(self, truth: Array) -> Results:
        constant = np.broadcast_to(self.baseline, (len(truth), self.task.width))
        blocks = self.task.blocks(len(truth))
        parts = [self.task.results(truth[some], constant[some], Decision()) for some in blocks]
        return Results.joined(parts)

    def member_scores(self, member: Member, x: Array, rows: Array) -> Array:
        with self._busy.lock:
            return self.scores(member, member.outputs(x, rows))

    def scores(self, member: Member, outputs: Array) -> Array:
        # Column-major, because NumPy is slow along rows as short as a model's outputs.
        outputs = outputs.astype(np.float64, order="F")
        scores: Array = self.task.scores(self.head, outputs) * member.scale + member.offset
        return scores

    def finish(self, scores: Array) -> Array:
        """Turn scores into estimates."""
        return self.task.estimates(scores, self.decision)

    @cached_property
    def _trend_edges(self) -> tuple[Array, Array] | None:
        """Between these, no member's trends add anything."""
        edges = [member.trends.edges for member in self.members if member.trends is not None]
        return (np.max(edges, axis=0)[0], np.min(edges, axis=0)[1]) if edges else None

    def _extended(self, estimates: Array, x: Array) -> Array:
        each = [m.trends.extend(estimates, x) if m.trends else estimates for m in self.members]
        return np.asarray(np.mean(each, axis=0))

    def _for_all(self, rows: Any, convert: Callable[[Array], Array]) -> Array:
        parts = [
            convert(self.estimate(chunk.x[some]))
            for chunk in self.chunks(rows, labelled=False)
            for some in self.task.blocks(len(chunk) or 1)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
