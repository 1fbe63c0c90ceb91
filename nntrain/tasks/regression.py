"""Predicting one or more numbers."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import Field

from nntrain.core.errors import InputError, SettingError
from nntrain.core.types import Array, Shape
from nntrain.core.wording import counted, quoted, spell_shape
from nntrain.layers import Layer
from nntrain.layers.base import Graph, Stack
from nntrain.losses import MSE, LogLinkLoss, Loss
from nntrain.network.head import Head
from nntrain.network.links import Link
from nntrain.tasks.base import Output, Task
from nntrain.tasks.decision import Decision
from nntrain.tasks.labels import LabelSettings
from nntrain.tasks.metrics import Metrics, number_metrics
from nntrain.tasks.results import Results
from nntrain.tasks.scaling import center_and_scale, standardized

_NUMBERS_SHOWN = 6
_LARGEST_LOG = 60.0
_MOST_NUMBERS_APART = 100


class Regression(Task):
    """`y` is (rows, width), with NaN where a row lacks one of several numbers. The network learns
    it standardised.
    """

    kind = "regression"
    cells = "numbers"
    error_metric = "rmse"
    monitors = ("rmse", "mae")
    curve_metrics = ("rmse",)
    tables = ()
    plots = ("predicted_against_actual", "residuals")
    extrapolates = True
    output_name = "prediction"
    recipe_dropout = 0.0  # Its noise costs more accuracy than its regularisation gains.

    shape: Shape = Field(default=(), exclude_if=lambda shape: not shape)
    """One sample's target, if that has several axes. `y` holds it flattened."""
    each_step: bool = Field(default=False, exclude_if=lambda each_step: not each_step)
    """Whether the target's first axis counts the steps of the input."""

    @property
    def follows_layout(self) -> bool:
        return self.each_step or bool(self.shape)

    def answers_each_of(self, steps: int) -> bool:
        return self.each_step

    # Reading the target

    @classmethod
    def from_column(
        cls, name: str, place: str, counts: Mapping[str, int], settings: LabelSettings, dtype: str
    ) -> Self:
        return cls(name=name, width=1)

    @classmethod
    def from_array(cls, y: Array, place: str, settings: LabelSettings) -> Self:
        return cls(name="y", width=y[0].size, shape=y.shape[1:] if y.ndim > 2 else ())

    def encode(self, raw: Array, place: str) -> Array:
        if raw.dtype.kind == "U" or raw.size != len(raw) * self.width:
            wanted = self.describe_width()
            raise InputError(f"{place}: regression needs {wanted} for each row of y. Check y.")
        return raw.reshape(len(raw), self.width).astype(np.float64)

    def for_sequences(self, y: Array, real: Array) -> Self:
        """A forecast may be as long as the input too, but its values go on through the padding."""
        if self.each_step or not (self.shape or (self.width,))[0] == real.shape[1] > 1:
            return self
        fillers = y.reshape(*real.shape, -1)[~real]
        varies = len(np.unique(fillers[fillers == fillers])) > 1
        return self.model_copy(update={"each_step": not varies})

    def without_padding(self, y: Array, real: Array) -> Array:
        return np.where(real.repeat(self.width // real.shape[1], axis=1), y, np.nan)

    # What splits and encoders need to know about the target

    def strata(self, y: Array) -> Array:
        """Up to ten quantile bins of the first number."""
        first = np.nan_to_num(y[:, 0])
        cuts = np.quantile(first, np.linspace(0, 1, min(11, len(y) // 5))[1:-1])
        return np.searchsorted(cuts, first).astype(np.int16)

    def mean_columns(self, y: Array) -> Array:
        return np.nan_to_num(standardized(y))

    def lookup_error(self, bins: Array, y: Array) -> float:
        return super().lookup_error(bins, y[:, :1])

    # Training

    def output_width(self, stack: Stack, loss: Loss | None, given: Shape) -> int:
        units, left_over = divmod(self.width, math.prod(given[:-1]))
        return self.width if left_over else units

    def accepts_output(self, output: Shape, loss: Loss) -> bool:
        """The output may be flat, and axes of size 1 do not matter."""
        ours, theirs = ([n for n in own if n > 1] for own in (self.shape or (self.width,), output))
        return ours == theirs or output == (self.width,)

    def output_fix(self, output: Shape, has_dense: bool) -> str:
        if not self.shape:
            return super().output_fix(output, has_dense)
        return 'Make the shapes agree, or end with "flatten" and a "dense" without units.'

    def default_loss(self, link: Link | None, output: Shape) -> Loss:
        return MSE()

    def check_head(self, head: Head, shape: Shape) -> None:
        if head.loss_takes_logits:
            raise SettingError(
                f"{head.loss.type_name()} is for classes, but the task is regression. Use mse, "
                "mae or huber, or set data.task: classification.",
                ("loss",),
            )

    def check_targets(self, head: Head, y: Array) -> None:
        last = head.stack[head.bounding_layer]
        low, high = last.bounds
        least, most = np.fmin.reduce(y, None), np.fmax.reduce(y, None)
        if isinstance(loss := head.loss, LogLinkLoss):
            if least < 0 or (least == 0 and not loss.allows_zero) or most == 0:
                needed = "0 or more" if loss.allows_zero else "above 0"
                message = f"needs targets {needed}, but they run from {least:g} to {most:g}."
                raise SettingError(f"{message} Choose another.", ("loss",))
        elif not low <= least <= most <= high:
            raise SettingError(
                f"{last.type_name()} gives only values from {low} to {high}, but the target runs "
                f"from {least:g} to {most:g}. Remove it.",
                ("model", head.bounding_layer),
            )

    def fit_scaling(
        self, head: Head, channels: int, y: Array, saved: tuple[Array, Array] | None
    ) -> tuple[Array, Array]:
        if saved is not None:
            return saved
        scale, offset = np.ones(self.width), np.zeros(self.width)
        center, inverse = (
            np.resize(own, self.width) for own in center_and_scale(self.by_channel(y, channels))
        )
        if isinstance(head.loss, LogLinkLoss):  # An output of 0 then gives the mean.
            return np.where(center > 0, center, 1), offset
        # A shift or a scale must not move the target out of the last layer's range.
        low, high = head.stack[head.bounding_layer].bounds
        if {low, high} <= {-np.inf, 0, np.inf}:
            scale = np.divide(1, inverse, out=scale, where=inverse > 0)
        if (low, high) == Layer.bounds:
            offset = center
        return scale, offset

    def loss_targets(
        self, y: Array, loss: Loss, output: Shape, scale: Array, offset: Array
    ) -> Array:
        targets = np.asarray((y - offset) / scale, np.float32)
        targets[np.isnan(targets)] = 0  # These have a weight of 0.
        return targets

    def by_channel(self, y: Array, channels: int) -> Array:
        """A column for each scale. Steps or pixels share one, as layers treat them alike."""
        if y.dtype == np.uint8 or (self.shape and channels == self.width):
            return y.reshape(-1, 1)
        return y.reshape(-1, channels)

    def losses_in_a_row(self, y: Array) -> int:
        return self.width if np.isnan(y.min(initial=0)) else 1

    def baseline(self, y: Array) -> Array:
        return center_and_scale(y)[0]

    # From outputs to predictions

    def scores(self, head: Head, outputs: Array) -> Array:
        is_log = isinstance(head.loss, LogLinkLoss)
        return np.exp(np.minimum(outputs, _LARGEST_LOG)) if is_log else outputs

    def estimates(self, scores: Array, decision: Decision) -> Array:
        return scores if decision.limits is None else np.clip(scores, *decision.limits)

    def predictions(self, estimates: Array, decision: Decision) -> Array:
        return estimates.reshape(len(estimates), *self._row_shape)

    def output_columns(self, estimates: Array, decision: Decision) -> list[tuple[str, Array]]:
        if self.width == 1:
            return [("prediction", estimates[:, 0])]
        return [(f"prediction_{index}", column) for index, column in enumerate(estimates.T)]

    def calibrate_on_training(self, decision: Decision, y: Array) -> Decision:
        """Keep the network's predictions within the range of the training targets."""
        # Steps or pixels share their limits, as some of them may have had few values.
        has_empty_output = np.isnan(np.fmax.reduce(y)).any()
        axis = None if self.follows_layout and np.isnan(y.min()) else 0
        if self.shape or has_empty_output:
            axis = None
        edges = (np.resize(pick.reduce(y, axis), self.width) for pick in (np.fmin, np.fmax))
        limits = tuple(tuple(edge.astype(float).tolist()) for edge in edges)
        return decision.model_copy(update={"limits": limits})

    def numbers(self) -> list[Output]:
        if self.width > _MOST_NUMBERS_APART or self.target_is_input:
            return []
        return [Output(f"_{i}" if self.width > 1 else "", i, i) for i in range(self.width)]

    def explained(self, estimates: Array, decision: Decision) -> dict[str, Array]:
        return {own.suffix: np.full(len(estimates), own.estimate) for own in self.numbers()}

    # Scoring

    @property
    def summary_metrics(self) -> tuple[str, ...]:
        return "rmse", "mae", "r2"

    def metrics(self, results: Results) -> Metrics:
        return number_metrics(results.truth, results.predicted, pooled=self.follows_layout)

    def error(self, results: Results) -> float:
        counts = self.has_target(results.truth).sum(axis=1)
        return float(np.sqrt(np.average(results.losses, weights=counts)))

    def pilot_loss(self, results: Results) -> float:
        """The absolute error counts too, as a few rows may decide the squared one."""
        return self.error(results) * float(np.nanmean(np.abs(results.predicted - results.truth)))

    def results(self, truth: Array, estimates: Array, decision: Decision) -> Results:
        given = self.has_target(truth)
        squares = np.sum((estimates - truth) ** 2, axis=1, where=given)
        losses = squares / np.maximum(given.sum(axis=1), 1)
        return Results(truth, estimates, losses, estimates, np.full(len(truth), np.nan))

    # Descriptions

    def describe(self) -> str:
        line = f"Regression on {quoted(self.name)}"
        return f"{line}, for each step" if self.each_step else line

    def describe_width(self) -> str:
        return f"{spell_shape(self.shape)} numbers" if self.shape else counted(self.width, "number")

    def describe_baseline(self, baseline: Sequence[float]) -> str:
        return "the mean"

    def describe_row(self, results: Results, row: int) -> tuple[str, str]:
        def spell(values: Array) -> str:
            first = ", ".join(f"{value:,.6g}" for value in values[:_NUMBERS_SHOWN])
            return f"{first}, ..." if len(values) > _NUMBERS_SHOWN else first

        return spell(results.truth[row]), spell(results.predicted[row])

    # ONNX

    def export_scores(self, head: Head, outputs: str, output: Shape, onnx: Graph) -> str:
        if isinstance(head.loss, LogLinkLoss):
            outputs = onnx.Exp(onnx.Min(outputs, _LARGEST_LOG))
        return outputs if len(output) == 1 else onnx.Reshape(outputs, [-1, self.width])

    def export_estimates(self, scores: str, decision: Decision, onnx: Graph) -> tuple[str, Shape]:
        if decision.limits is not None:
            low, high = map(np.array, decision.limits)
            scores = onnx.Min(onnx.Max(scores, low), high)
        return scores, self._row_shape

    def magnitudes(self, estimates: Array, scale: Array) -> Array:
        return np.asarray(np.maximum(np.abs(estimates), scale))

    @property
    def _row_shape(self) -> Shape:
        return self.shape or ((self.width,) if self.width > 1 else ())
