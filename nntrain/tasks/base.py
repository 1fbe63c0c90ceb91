"""What every task provides.

A prediction is made in four steps, and the task defines the last three:

    outputs      what one ensemble member's network gives
    scores       outputs on a scale where members can be averaged: logits, or the target's units
    estimates    calibrated probabilities, or numbers
    predictions  what the decision rule makes of the estimates: a class, or a number
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from nntrain.core.errors import SettingError
from nntrain.core.options import Options
from nntrain.core.types import Array, Shape
from nntrain.core.wording import spell_shape
from nntrain.layers import Dense
from nntrain.layers.base import Graph, Stack
from nntrain.losses import Loss
from nntrain.network.head import Head
from nntrain.network.links import Link, from_the_end, link_of
from nntrain.network.planning import plan_stack
from nntrain.tasks.decision import Decision
from nntrain.tasks.labels import LabelSettings
from nntrain.tasks.metrics import Metrics
from nntrain.tasks.results import Results
from nntrain.tasks.thresholds import curve_of, threshold_for

_BLOCK_SCORES = 1 << 21


class Output(NamedTuple):
    """One of the numbers that a task predicts."""

    suffix: str
    """What ends the names of its columns."""
    estimate: int
    truth: int
    """Its columns in the estimates and in `y`."""


class GraphOutput(NamedTuple):
    name: str
    value: str
    dtype: Any
    shape: Shape


class Task(Options):
    """A target, with everything that depends on what kind of target it is.

    Throughout, `y` and `truth` are targets as `encode` returns them, one for each row.
    """

    kind: ClassVar[str]
    """Its name in `data.task`."""
    cells: ClassVar[Literal["labels", "numbers"]]
    """How a table's target column is read."""
    target_is_input: ClassVar[bool] = False
    """Whether the data holds no target, as each sample is its own."""
    empty_is_target: ClassVar[bool] = False
    """Whether an empty cell is a target like any other, and not a gap."""
    names_explained: ClassVar[bool] = False
    """Whether reasons must say which label they are for, as the prediction does not."""
    default_threshold: ClassVar[str | None] = None
    """The rule for a calibrated model's threshold, if the config gives none."""
    answer_name: ClassVar[str] = "row"
    """What is counted when it is scored."""

    error_metric: ClassVar[str]
    """The metric that `error` computes. It compares models, whatever loss they trained with."""
    monitors: ClassVar[tuple[str, ...]]
    """The metrics that `training.monitor` may name, besides the loss."""
    curve_metrics: ClassVar[tuple[str, ...]]
    """The metrics that a report plots against the epoch."""
    tables: ClassVar[tuple[str, ...]]
    """The names of the tables that `eval` shows."""
    plots: ClassVar[tuple[str, ...]]
    """The names of the plots that a report shows."""
    output_name: ClassVar[str]
    """The name of the exported graph's output."""
    extrapolates: ClassVar[bool] = False
    """Whether estimates may follow a trend past the range of the training inputs."""

    recipe_dropout: ClassVar[float]
    """The dropout rate in the default recipe for tables."""
    recipe_loss: ClassVar[Mapping[str, Any] | None] = None
    """The loss in the default recipe for images, if it differs from the default loss."""

    name: str
    width: int
    """How many scores there are for each answer."""

    @property
    def answers(self) -> int:
        """How many answers a row has. Scores, estimates and results have a row for each."""
        return 1

    @property
    def follows_layout(self) -> bool:
        """Whether the target is laid out like the input, so that one cannot be moved alone."""
        return False

    def answers_each_of(self, steps: int) -> bool:
        """Whether the target has a part for each step of a sequence of this length."""
        return False

    # Reading the target

    @classmethod
    @abstractmethod
    def from_column(
        cls, name: str, place: str, counts: Mapping[str, int], settings: LabelSettings, dtype: str
    ) -> Self:
        """`counts` has each label's number of rows, and is empty if the cells are numbers."""

    @classmethod
    @abstractmethod
    def from_array(cls, y: Array, place: str, settings: LabelSettings) -> Self:
        """The task for an array of raw targets. `place` names their source in messages."""

    @abstractmethod
    def encode(self, raw: Array, place: str) -> Array:
        """Turn labels or numbers as they were read into the `y` that the other methods take."""

    def column_tasks(self) -> Sequence[Task]:
        """For each column of a table that holds the target, the task that reads it."""
        return [self]

    def from_columns(self, y: Array) -> Array:
        """`y`, from what several `column_tasks` encode, side by side and with NaN for a gap."""
        return y

    def known(self, y: Array) -> Array:
        """Which rows have a target that the model can predict, unlike an unseen class."""
        return np.ones(len(y), bool)

    def for_sequences(self, y: Array, real: Array) -> Self:
        """This task for training rows in which these (rows, steps) are `real`, and not padding."""
        return self

    def without_padding(self, y: Array, real: Array) -> Array:
        """`y`, which has a part for each step, with no target where a step is not `real`."""
        return y

    @property
    def label_names(self) -> tuple[str, ...]:
        """The labels as the training data spelled them, if the target has any."""
        return ()

    def labels(self) -> Array | None:
        """The labels in the type that Python callers get, if the target has any."""
        return None

    def with_positive(self, label: str | None) -> Self:
        """This task with `data.positive` applied, where that has a meaning."""
        return self

    def same_target(self, other: Task) -> bool:
        """Whether a last layer that was trained for one task also suits the other."""
        mine, theirs = ((t.kind, t.name, t.label_names, t.width) for t in (self, other))
        return mine == theirs

    def settings(self) -> dict[str, Any]:
        """The settings in a config's `data` section that reproduce this task."""
        return {"task": self.kind}

    # What splits and encoders need to know about the target

    @abstractmethod
    def strata(self, y: Array) -> Array:
        """A small integer for each row. A stratified split keeps their proportions."""

    @abstractmethod
    def mean_columns(self, y: Array) -> Array:
        """The standardised columns that target encoding averages for each category."""

    def lookup_error(self, bins: Array, y: Array) -> float:
        """Fit a prediction for each bin on half of the rows, and return its error on the rest."""
        y, half, size = np.nan_to_num(y), len(y) // 2, bins.max() + 1
        sums = np.column_stack([np.bincount(bins[:half], own, size) for own in y[:half].T])
        counts = np.bincount(bins[:half], minlength=size)[:, None]
        answers = np.where(counts, sums / np.maximum(counts, 1), y[:half].mean(axis=0))
        return float(np.mean((answers[bins[half:]] - y[half:]) ** 2))

    # Training

    def fit_head(self, stack: Stack, loss: Loss | None, shape: Shape) -> Head:
        """Fill in the last dense layer's `units` and the loss, and check both against the task."""
        dense = [index for index, layer in enumerate(stack) if isinstance(layer, Dense)]
        if dense and isinstance(last := stack[dense[-1]], Dense) and last.units is None:
            given = plan_stack(stack[: dense[-1]], shape).plan.shape
            filled = last.model_copy(update={"units": self.output_width(stack, loss, given)})
            stack = (*stack[: dense[-1]], filled, *stack[dense[-1] + 1 :])
        root = plan_stack(stack, shape)
        output, end = root.plan.shape, next(from_the_end(root))
        link = link_of(end.layer, end.input_shape)
        head = Head(stack, self.default_loss(link, output) if loss is None else loss, link)
        if not self.accepts_output(output, head.loss):
            raise SettingError(
                f"gives {spell_shape(output)} outputs, but the target has {self.describe_width()}. "
                + self.output_fix(output, bool(dense)),
                ("model", dense[-1] if dense else len(stack) - 1),
            )
        self.check_head(head, shape)
        return head

    def output_width(self, stack: Stack, loss: Loss | None, given: Shape) -> int:
        """The units of the last dense layer, whose input has the `given` shape."""
        return self.width

    def output_fix(self, output: Shape, has_dense: bool) -> str:
        if len(output) > 1:
            return 'Add "flatten" or "global_avg_pool" before the dense layers.'
        return f"Set units: {self.width}, or leave units out." if has_dense else 'End with "dense".'

    def accepts_output(self, output: Shape, loss: Loss) -> bool:
        return output == (self.width,)

    @abstractmethod
    def default_loss(self, link: Link | None, output: Shape) -> Loss: ...

    @abstractmethod
    def check_head(self, head: Head, shape: Shape) -> None:
        """Refuse a loss or a last layer that does not suit the task."""

    @abstractmethod
    def check_targets(self, head: Head, y: Array) -> None:
        """Refuse a loss or a last layer that does not suit these training targets."""

    def check_settings(
        self, monitor: str, threshold: float | str | None, positive: str | None
    ) -> None:
        """Refuse a `training.monitor`, `training.threshold` or `data.positive` that cannot work."""
        found = self.describe_width()
        if monitor != "loss" and not self.suits_monitor(monitor):
            message = f'does not suit a target of {found}. Use "loss".'
            raise SettingError(message, ("training", "monitor"))
        if threshold is not None and not self.takes_threshold:
            message = f"needs two classes, but the target has {found}. Remove it."
            raise SettingError(message, ("training", "threshold"))
        if positive is not None and "positive" not in type(self).model_fields:
            message = "needs a single target of two classes. Remove it."
            raise SettingError(message, ("data", "positive"))

    def suits_monitor(self, metric: str) -> bool:
        return metric in self.monitors

    @property
    def takes_threshold(self) -> bool:
        return False

    @abstractmethod
    def fit_scaling(
        self, head: Head, channels: int, y: Array, saved: tuple[Array, Array] | None
    ) -> tuple[Array, Array]:
        """A member's scale and offset, which repeat after each `channels` of its outputs.

        `saved` has those of the member that it starts from.
        """

    @abstractmethod
    def loss_targets(
        self, y: Array, loss: Loss, output: Shape, scale: Array, offset: Array
    ) -> Array:
        """`y` in the form that the loss takes."""

    def first_bias(self, y: Array) -> Array | None:
        """What the last layer's bias starts from, if not from 0."""
        return None

    def losses_in_a_row(self, y: Array) -> int:
        """Into how many parts, each with a weight of its own, the loss divides a row's outputs."""
        return self.answers

    def has_target(self, y: Array) -> Array:
        """Where a row has several losses, which of them have a target. The others weigh 0."""
        return ~np.isnan(y)

    def class_weights(self, loss: Loss, y: Array) -> Array | None:
        """The loss's weight for each value of `y`, with a mean of 1 over these rows."""
        return None

    @abstractmethod
    def baseline(self, y: Array) -> Array:
        """The estimate of a model that ignores its inputs."""

    # From outputs to predictions

    def blocks(self, rows: int, answers: int | None = None) -> list[slice]:
        """Divide rows so that the scores of each block take little memory."""
        step = max(1, _BLOCK_SCORES // (self.width * (answers or self.answers)))
        return [slice(start, start + step) for start in range(0, rows, step)]

    def scores(self, head: Head, outputs: Array) -> Array:
        """Turn outputs into scores, before the member's scale and offset are applied."""
        return outputs

    @abstractmethod
    def estimates(self, scores: Array, decision: Decision) -> Array: ...

    @abstractmethod
    def predictions(self, estimates: Array, decision: Decision) -> Array:
        """What `Model.predict` returns."""

    def by_row(self, estimates: Array) -> Array:
        """What `Model.predict_proba` returns."""
        return estimates

    @abstractmethod
    def output_columns(self, estimates: Array, decision: Decision) -> list[tuple[str, Array]]:
        """The columns that the `predict` command writes."""

    def initial_decision(self, loss: Loss, y: Array, threshold: float | str | None) -> Decision:
        """The decision rule that follows from the config, before any calibration."""
        return Decision()

    def calibrate_on_training(self, decision: Decision, y: Array) -> Decision:
        return decision

    def calibrate_on_validation(
        self, decision: Decision, scores: Array, truth: Array, weights: Array, shares: Array | None
    ) -> Decision:
        """`shares` is the baseline's estimate, towards which weak scores may be drawn."""
        return decision

    def detections(self, results: Results) -> tuple[Array, Array] | None:
        """If one threshold decides: which answers are positive, and their probabilities."""
        return None

    def threshold_in_use(self, decision: Decision) -> float:
        return 0.5 if decision.threshold is None else decision.threshold

    def with_curve(self, decision: Decision, results: Results) -> Decision:
        found = self.detections(results)
        return decision.model_copy(update={"curve": curve_of(*found)}) if found else decision

    def with_threshold(self, decision: Decision, wanted: float | str) -> Decision:
        return decision.model_copy(update={"threshold": threshold_for(wanted, decision.curve)})

    # Intervals and reasons

    def numbers(self) -> list[Output]:
        """The estimates that are numbers, and so can have an interval."""
        return []

    def limits(self, decision: Decision) -> Array:
        """The lowest and the highest value of each estimate."""
        return np.array(decision.limits or np.outer([-np.inf, np.inf], np.ones(self.width)))

    @abstractmethod
    def explained(self, estimates: Array, decision: Decision) -> dict[str, Array]:
        """Which of each row's estimates to give reasons for, by the suffix of their columns."""

    # Scoring

    @property
    @abstractmethod
    def summary_metrics(self) -> tuple[str, ...]:
        """The metrics that are shown when training ends."""

    @property
    def main_metric(self) -> str:
        """The metric that is shown where there is room for only one."""
        return self.summary_metrics[0]

    @abstractmethod
    def metrics(self, results: Results) -> Metrics: ...

    def error(self, results: Results) -> float:
        """The value of `error_metric` alone."""
        return float(results.losses.mean())

    @abstractmethod
    def results(self, truth: Array, estimates: Array, decision: Decision) -> Results: ...

    def pilot_loss(self, results: Results) -> float:
        """What recipes are compared by."""
        return float(results.losses.mean())

    def details(self, results: Results) -> dict[str, Any]:
        """What `eval --json` holds beside the metrics."""
        return {}

    def mistake_sizes(self, results: Results, rows: Array) -> Array:
        """How wrong each of these rows is, with 0 for a right answer."""
        wrong = (results.predicted[rows] != results.truth[rows]).reshape(len(rows), -1).any(axis=1)
        return np.where(wrong, results.losses[rows], 0)

    # Descriptions

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def describe_width(self) -> str:
        """For example, "3 classes"."""

    @abstractmethod
    def describe_baseline(self, baseline: Sequence[float]) -> str:
        """What the baseline always predicts."""

    def parts_of(
        self, results: Results, decision: Decision
    ) -> list[tuple[Task, Results, Decision]]:
        """The same for each target, for the tables and plots that show only one."""
        return [(self, results, decision)]

    def describe_decision(self, decision: Decision) -> list[str]:
        return []

    def describe_rare_classes(self, results: Results) -> list[str]:
        """How often they are predicted, which accuracy hides."""
        return []

    @abstractmethod
    def describe_row(self, results: Results, row: int) -> tuple[str, str]:
        """The row's true and predicted values."""

    # ONNX

    def export_scores(self, head: Head, outputs: str, output: Shape, onnx: Graph) -> str:
        """`scores` as ONNX operators."""
        return outputs

    @abstractmethod
    def export_estimates(self, scores: str, decision: Decision, onnx: Graph) -> tuple[str, Shape]:
        """`estimates` as ONNX operators. Returns the result, and the shape to give each row."""

    def export_outputs(
        self, estimates: str, shape: Shape, decision: Decision, onnx: Graph
    ) -> list[GraphOutput]:
        """The graph's outputs. Those of float64, side by side, are the estimates."""
        return [
            GraphOutput(self.output_name, onnx.Reshape(estimates, [-1, *shape]), np.float64, shape)
        ]

    def export_metadata(self, decision: Decision) -> dict[str, str]:
        return {"target": self.name}

    def magnitudes(self, estimates: Array, scale: Array) -> Array:
        """The size against which an export's error in each estimate is measured."""
        return np.ones_like(estimates)
