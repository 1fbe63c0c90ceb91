"""From rows to predictions."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.options import Options
from nntrain.core.types import Array
from nntrain.data.dataset import Dataset, Schema
from nntrain.data.encoding.base import Encoder
from nntrain.data.options import Source
from nntrain.data.reading.sources import require_present
from nntrain.data.splits import Fold
from nntrain.network import Network
from nntrain.network.head import Head
from nntrain.tasks.metrics import Metrics, class_metrics, number_metrics, softmax


@dataclass(frozen=True)
class Member:
    """One network, with what was fitted on its training rows."""

    fold: int
    encoder: Encoder
    network: Network
    scale: Array
    offset: Array
    """Scores are the output times `scale` plus `offset`: that restores a target's units, or
    takes the bias of class weights back out."""

    def outputs(self, x: Array, rows: Array) -> Array:
        result = np.empty((len(rows), *self.network.output_shape), np.float32)

        def work(some: slice, thread: int) -> None:
            result[some] = self.block_outputs(x, rows[some].astype(np.intp), thread)

        self.network.in_blocks(len(rows), work)
        return result

    def block_outputs(self, x: Array, rows: Array, thread: int) -> Array:
        """Good until the thread's next block."""
        batch = self.network.scoring_batch(len(rows), thread)
        self.encoder.fill(x, rows, batch.x)
        batch.forward()
        return batch.y


class Decision(Options):
    """How scores become answers."""

    temperature: float = 1.0
    doubt: float = 0.0
    """The share of probability that is spread evenly, so that no class is ever ruled out."""
    threshold: float | None = None
    """The positive class is predicted from this probability up."""
    preference: tuple[float, ...] | None = None
    """Class weights: the prediction is the class with the most weight times probability."""
    limits: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    """The lowest and highest numbers to predict."""


@dataclass(frozen=True, repr=False)
class Model:
    """Rows to predict are a path, an array, a pandas or Polars frame, or a list of dicts."""

    schema: Schema
    head: Head
    members: Sequence[Member]
    baseline: tuple[float, ...]
    """The training rows' class shares or mean: the answer of a model that knows nothing."""
    decision: Decision
    _busy: Any = field(default_factory=threading.Lock, init=False, compare=False)

    def __repr__(self) -> str:
        return f"<nntrain.Model of {self.schema.target.name!r}, members: {len(self.members)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.schema, self.head, self.members, self.baseline, self.decision)

    @cached_property
    def classes(self) -> list[Any] | None:
        """The classes, in the order of `predict_proba`'s columns. None for regression."""
        target = self.schema.target
        return None if target.classes is None else list(target.labels().tolist())

    def predict(self, rows: Any) -> Array:
        """A class or a number for each row; several numbers where the target has several."""
        estimates = self._estimate_all(rows)
        if self.classes is None:
            return estimates[:, 0] if estimates.shape[1] == 1 else estimates
        labels: Array = self.schema.target.labels()[self.choose(estimates)]
        return labels

    def predict_proba(self, rows: Any) -> Array:
        if self.classes is None:
            raise InputError("This model predicts numbers, not classes. Call predict instead.")
        return self._estimate_all(rows)

    def chunks(self, rows: Any, **options: Any) -> Iterator[Dataset]:
        """Read `rows` as the training data was read. See `Schema.chunks` for the options."""
        source = Source(rows) if isinstance(rows, Mapping) else Source.of(rows)
        require_present(source)
        return self.schema.chunks(source, **options)

    def estimate(self, x: Array) -> Array:
        """Probabilities or numbers for rows as read: the members' mean."""
        result = np.empty((len(x), len(self.baseline)), order="F")

        def work(some: slice, thread: int) -> None:
            rows = np.arange(some.start, some.stop)
            first, *others = (
                self.scores(m, m.block_outputs(x, rows, thread)) for m in self.members
            )
            result[some] = self.finish(sum(others, first) / len(self.members))

        with self._busy:
            self.members[0].network.in_blocks(len(x), work, len(self.members))
        return result

    def held_out_scores(self, x: Array, folds: Sequence[Fold]) -> tuple[Array, Array]:
        """The validation rows, and each one's scores from the member that held it out."""
        rows = [folds[member.fold].validation for member in self.members]
        with self._busy:
            scores = [
                self.scores(member, member.outputs(x, own))
                for member, own in zip(self.members, rows, strict=True)
            ]
        return np.concatenate(rows), np.concatenate(scores)

    def scores(self, member: Member, outputs: Array) -> Array:
        # By columns, as NumPy is slow to work along rows as short as a model's outputs.
        outputs = outputs.astype(np.float64, order="F")
        if self.classes is not None:
            outputs = self.head.class_scores(outputs)
        scores: Array = outputs * member.scale + member.offset
        return scores

    def finish(self, scores: Array) -> Array:
        if self.classes is not None:
            chances = softmax(scores / self.decision.temperature)
            if doubt := self.decision.doubt:
                chances += doubt * (1 / len(self.classes) - chances)
            return chances
        return scores if self.decision.limits is None else np.clip(scores, *self.decision.limits)

    def choose(self, probabilities: Array) -> Array:
        """The predicted class indices."""
        threshold, positive = self.decision.threshold, self.schema.target.positive
        if threshold is not None and positive is not None:
            return np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)
        if self.decision.preference is not None:
            probabilities = probabilities * self.decision.preference
        chosen: Array = probabilities.argmax(axis=1)
        return chosen

    def metrics(self, truth: Array, estimates: Array) -> Metrics:
        if self.classes is None:
            return number_metrics(truth, estimates)
        return class_metrics(truth, estimates, self.choose(estimates), self.schema.target.positive)

    def _estimate_all(self, rows: Any) -> Array:
        parts = [self.estimate(chunk.x) for chunk in self.chunks(rows, labelled=False)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
