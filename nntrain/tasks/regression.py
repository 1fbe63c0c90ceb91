"""Predicting one or more numbers."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from nntrain.core.errors import InputError, SettingError
from nntrain.core.types import Array, Shape
from nntrain.core.wording import counted, quoted
from nntrain.layers import Layer
from nntrain.layers.base import Graph
from nntrain.losses import MSE, Loss
from nntrain.network.head import Head
from nntrain.network.links import Link
from nntrain.tasks.base import Decision, Results, Task
from nntrain.tasks.labels import LabelSettings
from nntrain.tasks.metrics import Metrics, number_metrics
from nntrain.tasks.scaling import center_and_scale, standardized


class Regression(Task):
    """`y` is (rows, width) float64. The network learns it standardised."""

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

    # Reading the target

    @classmethod
    def from_column(
        cls, name: str, place: str, counts: Mapping[str, int], settings: LabelSettings, dtype: str
    ) -> Self:
        return cls(name=name, width=1)

    @classmethod
    def from_array(cls, y: Array, place: str, settings: LabelSettings) -> Self:
        return cls(name="y", width=y[0].size)

    def encode(self, raw: Array, place: str) -> Array:
        if raw.dtype.kind == "U" or raw.size != len(raw) * self.width:
            wanted = self.describe_width()
            raise InputError(f"{place}: regression needs {wanted} for each row of y. Check y.")
        return raw.reshape(len(raw), self.width).astype(np.float64)

    # What splits and encoders need to know about the target

    def strata(self, y: Array) -> Array:
        """Up to ten quantile bins of the first number."""
        cuts = np.quantile(y[:, 0], np.linspace(0, 1, min(11, len(y) // 5))[1:-1])
        return np.searchsorted(cuts, y[:, 0]).astype(np.int16)

    def mean_columns(self, y: Array) -> Array:
        return standardized(y)

    def lookup_error(self, bins: Array, y: Array) -> float:
        y, half, size = y[:, 0], len(y) // 2, bins.max() + 1
        counts = np.bincount(bins[:half], minlength=size)
        sums = np.bincount(bins[:half], y[:half], size)
        answers = np.where(counts, sums / np.maximum(counts, 1), y[:half].mean())
        return float(np.mean((answers[bins[half:]] - y[half:]) ** 2))

    # Training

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
        last = head.stack[-1]
        low, high = last.bounds
        if not low <= y.min() <= y.max() <= high:
            raise SettingError(
                f"{last.type_name()} gives only values from {low} to {high}, but the target runs "
                f"from {y.min():g} to {y.max():g}. Remove it.",
                ("model", len(head.stack) - 1),
            )

    def check_settings(
        self, monitor: str, threshold: float | str | None, positive: str | None
    ) -> None:
        super().check_settings(monitor, threshold, positive)
        if positive is not None:
            message = "needs classes, but the task is regression. Remove it."
            raise SettingError(message, ("data", "positive"))

    def fit_scaling(
        self, head: Head, y: Array, saved: tuple[Array, Array] | None
    ) -> tuple[Array, Array]:
        if saved is not None:
            return saved
        scale, offset = np.ones(self.width), np.zeros(self.width)
        center, inverse = center_and_scale(y)
        # A shift or a scale must not move the target out of the last layer's range.
        low, high = head.stack[-1].bounds
        if {low, high} <= {-np.inf, 0, np.inf}:
            scale = np.divide(1, inverse, out=scale, where=inverse > 0)
        if (low, high) == Layer.bounds:
            offset = center
        return scale, offset

    def loss_targets(
        self, y: Array, loss: Loss, output: Shape, scale: Array, offset: Array
    ) -> Array:
        return np.asarray((y - offset) / scale, np.float32)

    def baseline(self, y: Array) -> Array:
        return np.asarray(y.mean(axis=0))

    # From outputs to predictions

    def estimates(self, scores: Array, decision: Decision) -> Array:
        return scores if decision.limits is None else np.clip(scores, *decision.limits)

    def predictions(self, estimates: Array, decision: Decision) -> Array:
        return estimates[:, 0] if self.width == 1 else estimates

    def output_columns(self, estimates: Array, decision: Decision) -> list[tuple[str, Array]]:
        if self.width == 1:
            return [("prediction", estimates[:, 0])]
        return [(f"prediction_{index}", column) for index, column in enumerate(estimates.T)]

    def calibrate_on_training(self, decision: Decision, y: Array) -> Decision:
        """Keep the network's predictions within the range of the training targets."""
        limits = tuple(y.min(axis=0).tolist()), tuple(y.max(axis=0).tolist())
        return decision.model_copy(update={"limits": limits})

    # Scoring

    @property
    def summary_metrics(self) -> tuple[str, ...]:
        return "rmse", "mae", "r2"

    def metrics(self, results: Results) -> Metrics:
        return number_metrics(results.truth, results.predicted)

    def error(self, results: Results) -> float:
        return float(np.sqrt(results.losses.mean()))

    def results(self, truth: Array, estimates: Array, decision: Decision) -> Results:
        losses = np.mean((estimates - truth) ** 2, axis=1)
        return Results(truth, estimates, losses, estimates, np.full(len(truth), np.nan))

    # Descriptions

    def describe(self) -> str:
        return f"Regression on {quoted(self.name)}"

    def describe_width(self) -> str:
        return counted(self.width, "number")

    def describe_baseline(self, baseline: Sequence[float]) -> str:
        return "the mean"

    def describe_row(self, results: Results, row: int) -> tuple[str, str]:
        def spell(values: Array) -> str:
            return ", ".join(f"{value:,.6g}" for value in values)

        return spell(results.truth[row]), spell(results.predicted[row])

    # ONNX

    def export_estimates(self, scores: str, decision: Decision, onnx: Graph) -> tuple[str, Shape]:
        if decision.limits is not None:
            low, high = map(np.array, decision.limits)
            scores = onnx.Min(onnx.Max(scores, low), high)
        return scores, (self.width,) if self.width > 1 else ()

    def magnitudes(self, estimates: Array, scale: Array) -> Array:
        return np.asarray(np.maximum(np.abs(estimates), scale))
