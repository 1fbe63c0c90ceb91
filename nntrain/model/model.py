"""From rows to predictions."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.machine import ProcessLock
from nntrain.core.types import Array, Shape
from nntrain.data.dataset import Dataset
from nntrain.data.options import Source
from nntrain.data.reading.schema import Schema
from nntrain.data.reading.sources import require_present
from nntrain.data.reading.text import TextSchema
from nntrain.features import Features
from nntrain.layers import Dense
from nntrain.model.generation import Sampling, next_tokens, prompt_tokens
from nntrain.model.intervals import Intervals
from nntrain.model.member import Member, extended, weighted_mean
from nntrain.model.reasons import reason_columns
from nntrain.network.continuing import Continuation, continuation_of
from nntrain.network.head import Head
from nntrain.network.summary import stack_summary
from nntrain.tasks import Decision, Results, Task
from nntrain.tasks.thresholds import read_threshold

_MOST_HIDDEN_VALUES = 512
_ADD_THEM = "To add what an older file lacks, with no training, run: nntrain train --resume RUN"


@dataclass(frozen=True, repr=False)
class Model:
    """Rows to predict are a path, an array, a pandas or Polars frame, or a list of dicts."""

    schema: Schema
    members: Sequence[Member]
    baseline: tuple[float, ...]
    """The training rows' class shares or mean: the answer of a model that knows nothing."""
    decision: Decision
    validation_members: Sequence[Member] = ()
    """With a split by time, the members that held out the latest rows. They only give the
    validation score, as `members` were then trained again on all rows."""
    features: Features = field(default_factory=Features)
    """What is made of texts, tags and images, once for all the members."""
    intervals: Sequence[Intervals] = ()
    """One for each of the task's `numbers`."""
    background: Array | None = None
    """The rows from which effects are measured."""
    _busy: ProcessLock = field(default_factory=ProcessLock, init=False, compare=False)
    _idle: list[Continuation] = field(default_factory=list, init=False, compare=False)

    def __repr__(self) -> str:
        return f"<nntrain.Model of {self.task.name!r}, members: {len(self.members)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        parts = self.members, self.baseline, self.decision, self.validation_members, self.features
        return Model, (self.schema, *parts, self.intervals, self.background)

    @property
    def head(self) -> Head:
        """The first member's stack and loss."""
        return self.members[0].head

    @property
    def variants(self) -> list[Member]:
        """One member of each of the ensemble's variants."""
        return [member for member in self.members if member.fold == self.members[0].fold]

    def first_variant(self) -> Model:
        """Only the members that have the first one's config."""
        own = [member for member in self.members if member.variant == self.members[0].variant]
        return replace(self, members=own, validation_members=())

    @cached_property
    def task(self) -> Task:
        return self.schema.target

    @cached_property
    def classes(self) -> list[Any] | None:
        """The classes, in the order of `predict_proba`'s columns. None for regression."""
        labels = self.task.labels()
        return None if labels is None else list(labels.tolist())

    def summary(self, rows: int) -> dict[str, Any]:
        """Its stacks as plain data, with memory for batches of `rows`."""
        variants = [(*self._written(own), own.weight) for own in self.variants]
        return stack_summary(variants, len(self.members) // len(variants), rows)

    def _written(self, member: Member) -> tuple[Head, Shape]:
        """The stack with any frozen first layer that the members share, and its input's shape."""
        if not self.features.begins_stack or len(self.schema.used) > 1:
            return member.head, member.encoder.shape
        first, blocks = self.features.backbones[0], self.features.blocks
        shape = blocks[0].extractor.shape if blocks else first.shape
        return replace(member.head, stack=(first.layer, *member.head.stack[1:])), shape

    def predict(self, rows: Any) -> Array:
        """A class or a number for each row; several numbers where the target has several."""
        return self._for_all(rows, lambda own: self.task.predictions(own, self.decision))

    def predict_proba(self, rows: Any) -> Array:
        if self.classes is None and self.task.label_names:
            raise InputError("This model has several targets. Call predict_columns instead.")
        if self.classes is None:
            raise InputError("This model predicts numbers, not classes. Call predict instead.")
        return self._for_all(rows, self.task.by_row)

    def predict_columns(self, rows: Any) -> dict[str, Array]:
        """The columns that the `predict` command writes, by name."""
        return dict(self.task.output_columns(self._for_all(rows, np.asarray), self.decision))

    def predict_interval(self, rows: Any, level: float = 0.8) -> tuple[Array, Array]:
        """The lower and upper bounds that hold this share of the true values."""
        self.require_intervals(level)
        chunks = self.chunks(rows, labelled=False)
        lower, upper = np.hstack([self.bounds(c.x, self.estimate(c.x), level) for c in chunks])
        return (lower, upper) if len(self.intervals) > 1 else (lower[:, 0], upper[:, 0])

    def explain(self, rows: Any) -> dict[str, Array]:
        """The columns that `predict --explain` adds, by name."""
        background = self.require_background()
        parts = [
            dict(reason_columns(self, chunk, background))
            for chunk in self.chunks(rows, labelled=False)
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def with_threshold(self, threshold: float | str | None) -> Model:
        """This model with another threshold: a probability, "f1", or a floor: "recall=0.9"."""
        if threshold is None:
            return self
        if not self.task.takes_threshold:
            found = self.task.describe_width()
            raise InputError(
                f"A threshold needs two classes, but the target has {found}. Leave it out."
            )
        try:
            wanted = read_threshold(threshold)
        except ValueError as error:
            raise InputError(f"The threshold {error}") from None
        return replace(self, decision=self.task.with_threshold(self.decision, wanted))

    def layer_outputs(self, rows: Any, layer: int) -> Array:
        """What the stack's layer of this number gives for each row: embeddings, or codes."""
        member = self.member_up_to(layer)
        chunks = self.chunks(rows, labelled=False)
        return np.concatenate([member.outputs(c.x, np.arange(len(c))) for c in chunks])

    def generate(
        self,
        prompt: str = "",
        length: int = 500,
        temperature: float = 0.8,
        top_k: int | None = None,
        seed: int | None = None,
    ) -> str:
        """The prompt, followed by `length` tokens of a language model.

        At a `temperature` of 0 the likeliest token is always taken, and at 1 tokens are drawn with
        the model's own probabilities. With `top_k`, only that many of the likeliest are considered.
        """
        added = "".join(self.stream(prompt, length, temperature, top_k, seed))
        return prompt + added

    def stream(
        self,
        prompt: str = "",
        length: int = 500,
        temperature: float = 0.8,
        top_k: int | None = None,
        seed: int | None = None,
    ) -> Iterator[str]:
        """What `generate` adds to the prompt, a token at a time."""
        if not isinstance(self.schema, TextSchema):
            raise InputError("This is not a language model, so it writes no text. Use predict.")
        sampling, vocabulary = Sampling(length, temperature, top_k, seed), self.schema.vocabulary
        start = prompt_tokens(prompt, vocabulary, int(np.argmax(self.baseline)))
        return vocabulary.decode(self._next_tokens(start, sampling), after=start)

    def _next_tokens(self, start: list[int], sampling: Sampling) -> Iterator[int]:
        """Each stream needs a cache of its own, and leaves it for the next when it ends."""
        with self._busy.lock:
            continuation = self._idle.pop() if self._idle else None
        continuation = continuation or continuation_of(self.members[0].network, self.task.width)
        yield from next_tokens(continuation, self.decision, start, sampling)
        continuation.restart()
        self._idle.append(continuation)

    def member_up_to(self, layer: int) -> Member:
        """The first member, cut off after this layer. Other members' outputs are not comparable."""
        stack, member = self.head.stack, self.members[0]
        if layer not in range(-len(stack), len(stack)):
            raise InputError(
                f"There is no layer {layer!r}. Give a number from 0 to {len(stack) - 1}, as "
                "`nntrain summary` lists them."
            )
        return replace(member, network=member.network.rebuilt(stack[: layer % len(stack) + 1]))

    @property
    def scored_members(self) -> Sequence[Member]:
        """The members that give the validation score."""
        return self.validation_members or self.members

    def has_outputs_for(self, task: Task, head: Head) -> bool:
        """Whether its last layer and scaling mean the same in a new run with this task and head."""
        return self.task.same_target(task) and self.head.log_links == head.log_links

    def member_for(self, fold: int) -> Member:
        """The member that a new run's `fold` starts from, whatever the number of folds."""
        return self.members[fold % len(self.members)]

    def chunks(self, rows: Any, **options: Any) -> Iterator[Dataset]:
        """Read `rows` as the training data was read. See `Schema.chunks` for the options."""
        source = Source(rows) if isinstance(rows, Mapping) else Source.of(rows)
        require_present(source)
        chunks = self.schema.chunks(source, **options)
        if not self.features:
            return chunks
        return (part for chunk in chunks for part in self.features.in_chunks(self.schema, chunk))

    def estimate(self, x: Array) -> Array:
        """Probabilities or numbers for rows of `Dataset.x`, from the members' mean score."""
        self.head.require_tokens(x)
        answers, width = self.task.answers, self.task.width
        result = np.empty((len(x) * answers, width), order=_order(width))

        def work(some: slice, thread: int) -> None:
            rows = np.arange(some.start, some.stop)
            mean = weighted_mean(
                self.members, lambda m: self.scores(m, m.block_outputs(x, rows, thread))
            )
            result[some.start * answers : some.stop * answers] = self.finish(mean)

        with self._busy.lock:
            self.members[0].network.in_blocks(len(x), work, len(self.members))
        if (edges := self._trend_edges) is not None:
            x = x[:, : len(edges[0])]
            outside = (x < edges[0]) | (x > edges[1])
            if np.count_nonzero(outside):
                rows = outside.any(axis=1)
                result[rows] = extended(self.members, result[rows], x[rows])
        return result

    @property
    def has_columns(self) -> bool:
        """Whether a sample is a row of columns, unlike an image, a sequence or tokens."""
        is_flat = len(self.schema.shape) == 1 and self.task.answers == 1
        return is_flat and bool(self.schema.used or not self.head.stack[0].index_limit())

    def require_background(self) -> Array:
        if not self.has_columns or self.task.target_is_input or self.task.follows_layout:
            raise InputError(
                "Reasons are effects of columns on a target, which this model lacks. For images, "
                "the report has heat maps."
            )
        if self.task.cells == "numbers" and not self.task.numbers():
            raise InputError("Reasons are for a target of up to 100 numbers, but this has more.")
        if self.background is None:
            raise InputError(f"This model's file has no background for reasons. {_ADD_THEM}")
        return self.background

    @property
    def highest_level(self) -> float:
        return min((own.highest_level for own in self.intervals), default=0)

    def require_intervals(self, level: float) -> None:
        if not self.task.numbers():
            raise InputError(
                "Intervals are for a target of up to 100 numbers, which this model lacks."
            )
        if not self.intervals:
            fix = _ADD_THEM if self.has_columns and self.background is None else "Train with more."
            raise InputError(
                f"Intervals need a record of 10 validation rows for each number. {fix}"
            )
        if not isinstance(level, float | np.floating) or not 0 < level < 1:
            raise InputError(
                f"An interval's level must be between 0 and 1, such as 0.8, not {level!r}."
            )
        if level > (highest := self.highest_level):
            raise InputError(
                f"The model had too few validation rows for a level of {level}. Ask for at most "
                f"{math.floor(1000 * highest) / 1000}."
            )

    def bounds(self, x: Array, estimates: Array, level: float, single: bool = False) -> Array:
        """(2, rows, numbers). They stay within the target's range, wherever the estimate does."""
        hidden, limits, found = (
            self.hidden_values(x, np.arange(len(x))),
            self.task.limits(self.decision),
            [],
        )
        for number, intervals in zip(self.task.numbers(), self.intervals, strict=True):
            own, (low, high) = estimates[:, number.estimate], limits[:, number.estimate]
            lower, upper = intervals.bounds(own, hidden, level, single)
            lower = np.maximum(lower, np.where(own >= low, low, 0 if low >= 0 else -np.inf))
            found.append([lower, np.minimum(upper, np.where(own <= high, high, np.inf))])
        return np.stack(found, axis=-1)

    def hidden_values(self, x: Array, rows: Array) -> Array:
        """What the first member's last dense layer gets, if that is a short vector."""
        if (member := self._hidden) is None:
            return np.empty((len(rows), 0))
        with self._busy.lock:
            return member.outputs(x, rows)

    @cached_property
    def _hidden(self) -> Member | None:
        dense = [index for index, layer in enumerate(self.head.stack) if type(layer) is Dense]
        if not dense or not dense[-1]:
            return None
        member = self.member_up_to(dense[-1] - 1)
        shape = member.network.output_shape
        return member if len(shape) == 1 and shape[0] <= _MOST_HIDDEN_VALUES else None

    def results(self, x: Array, truth: Array) -> Results:
        task, blocks = self.task, self.task.blocks(len(x))
        parts = [
            task.results(truth[some], self.estimate(x[some]), self.decision) for some in blocks
        ]
        return Results.joined(parts)

    def baseline_results(self, truth: Array) -> Results:
        constant = np.broadcast_to(self.baseline, (len(truth), self.task.width))
        blocks = self.task.blocks(len(truth), answers=1)
        parts = [self.task.results(truth[some], constant[some], Decision()) for some in blocks]
        return Results.joined(parts)

    def mean_scores(self, members: Sequence[Member], x: Array, rows: Array) -> Array:
        with self._busy.lock:
            return weighted_mean(members, lambda m: self.scores(m, m.outputs(x, rows)))

    def scores(self, member: Member, outputs: Array) -> Array:
        outputs = outputs.reshape(-1, math.prod(outputs.shape[1:]) // self.task.answers)
        outputs = outputs.astype(np.float64, order=_order(self.task.width))
        scores: Array = self.task.scores(member.head, outputs) * member.scale + member.offset
        return scores

    def finish(self, scores: Array) -> Array:
        """Turn scores into estimates."""
        return self.task.estimates(scores, self.decision)

    @cached_property
    def _trend_edges(self) -> tuple[Array, Array] | None:
        """Between these, no member's trends add anything."""
        edges = [member.trends.edges for member in self.members if member.trends is not None]
        return (np.max(edges, axis=0)[0], np.min(edges, axis=0)[1]) if edges else None

    def _for_all(self, rows: Any, convert: Callable[[Array], Array]) -> Array:
        parts = [
            convert(self.estimate(chunk.x[some]))
            for chunk in self.chunks(rows, labelled=False)
            for some in self.task.blocks(len(chunk) or 1)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _order(width: int) -> Literal["C", "F"]:
    """NumPy is slow along short rows, so few scores are held column by column."""
    return "F" if width <= 100 else "C"
