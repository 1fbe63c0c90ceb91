"""Predicting each sample from itself, as an autoencoder does."""

from typing import Self

import numpy as np

from nntrain.core.errors import InputError, SettingError
from nntrain.core.types import Array, Shape
from nntrain.layers.activations import sigmoid
from nntrain.layers.base import Graph
from nntrain.losses import BinaryCrossEntropy
from nntrain.network.head import Head
from nntrain.tasks.decision import Decision
from nntrain.tasks.labels import LabelSettings
from nntrain.tasks.metrics import Metrics, number_metrics
from nntrain.tasks.regression import Regression
from nntrain.tasks.results import Results


class Reconstruction(Regression):
    """`y` is `Dataset.x` itself, with each sample flattened."""

    kind = "reconstruct"
    target_is_input = True
    extrapolates = False

    columns: tuple[str, ...] = ()
    """The names of a table's columns."""

    @property
    def follows_layout(self) -> bool:
        return True

    @classmethod
    def from_array(cls, y: Array, place: str, settings: LabelSettings) -> Self:
        return super().from_array(y, place, settings).model_copy(update={"name": "x"})

    def encode(self, raw: Array, place: str) -> Array:
        y = raw.reshape(len(raw), self.width)  # A view, as the samples may fill the memory.
        if (empty := np.isnan(np.fmax.reduce(y, axis=1))).any():
            row = int(empty.argmax()) + 1
            raise InputError(f"{place}: sample {row:,} has no values to reconstruct. Delete it.")
        return y

    def strata(self, y: Array) -> Array:
        return np.zeros(len(y), np.int16)

    def check_head(self, head: Head, shape: Shape) -> None:
        binary = isinstance(head.loss, BinaryCrossEntropy) and head.link == "sigmoid"
        if head.loss_takes_logits and not binary:
            raise SettingError(
                f"{head.loss.type_name()} does not suit this stack. Use mse, mae or huber, or "
                'binary_cross_entropy after a last "sigmoid".',
                ("loss",),
            )

    def check_targets(self, head: Head, y: Array) -> None:
        """Any last layer will do, as the targets are scaled into its range."""

    def fit_scaling(
        self, head: Head, channels: int, y: Array, saved: tuple[Array, Array] | None
    ) -> tuple[Array, Array]:
        low, high = (0, 1) if head.link == "sigmoid" else head.stack[head.bounding_layer].bounds
        if saved is not None or low == -np.inf:
            return super().fit_scaling(head, channels, y, saved)
        values = self.by_channel(y, channels)
        least, most = (np.nan_to_num(p.reduce(values)).astype(float) for p in (np.fmin, np.fmax))
        scale = np.where(most > least, most - least, 1) / (1 if high == np.inf else high - low)
        return np.resize(scale, self.width), np.resize(least - low * scale, self.width)

    def scores(self, head: Head, outputs: Array) -> Array:
        return np.asarray(sigmoid(outputs)) if head.loss_takes_logits else outputs

    def output_columns(self, estimates: Array, decision: Decision) -> list[tuple[str, Array]]:
        if not self.columns:
            return super().output_columns(estimates, decision)
        return [(f"prediction_{n}", own) for n, own in zip(self.columns, estimates.T, strict=True)]

    def metrics(self, results: Results) -> Metrics:
        """A table's columns have units of their own, so each gets an equal say in r2."""
        truth = results.truth
        pooled = bool(self.shape) or not np.all(np.fmax.reduce(truth) > np.fmin.reduce(truth))
        return number_metrics(truth, results.predicted, pooled)

    def describe(self) -> str:
        return "Reconstruction of each sample"

    def export_scores(self, head: Head, outputs: str, output: Shape, onnx: Graph) -> str:
        outputs = super().export_scores(head, outputs, output, onnx)
        return onnx.Sigmoid(outputs) if head.loss_takes_logits else outputs
