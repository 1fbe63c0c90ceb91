"""Predicting a class for each step of a sequence, or for each pixel of an image."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from nntrain.core.errors import InputError, SettingError
from nntrain.core.notices import notices
from nntrain.core.types import Array, Shape
from nntrain.core.wording import counted, listed, spell_shape
from nntrain.layers.base import Graph, Stack
from nntrain.losses import CrossEntropy, Loss
from nntrain.network.head import Head
from nntrain.network.links import Link
from nntrain.tasks.classification import Classification
from nntrain.tasks.decision import Decision
from nntrain.tasks.labels import LabelSettings
from nntrain.tasks.results import Results

NO_TARGET = -1


class Tagging(Classification):
    """`y` is (rows, positions), with a class index at each position, or NO_TARGET."""

    kind = "tagging"
    answer_name = "label"
    recipe_loss: ClassVar[Mapping[str, Any]] = {"type": "cross_entropy"}

    shape: Shape
    """One sample's positions."""

    @property
    def answers(self) -> int:
        return math.prod(self.shape)

    @property
    def follows_layout(self) -> bool:
        return True

    def answers_each_of(self, steps: int) -> bool:
        return self.shape == (steps,)

    # Reading the target

    @classmethod
    def from_column(
        cls, name: str, place: str, counts: Mapping[str, int], settings: LabelSettings, dtype: str
    ) -> Self:
        raise SettingError(f"cannot be {cls.kind} for {place}. Remove it.", ("data", "task"))

    @classmethod
    def from_array(cls, y: Array, place: str, settings: LabelSettings) -> Self:
        if y.ndim < 2 or not (given := _is_label(y)).any():
            raise InputError(f"{place}: tagging needs a label for each step of each row. Check y.")
        if y.dtype.kind in "if" and (negative := int(np.sum(y < 0))):
            notices.info(f"{place}: {counted(negative, 'negative label')} in y mean no label.")
        classes = Classification.from_array(_whole(y[given]), place, settings)
        return cls(**dict(classes), shape=y.shape[1 : -1 if y.shape[-1] == 1 else None])

    def encode(self, raw: Array, place: str) -> Array:
        if raw.shape[1:] not in (self.shape, (*self.shape, 1)):
            wanted = spell_shape(self.shape)
            raise InputError(f"{place}: tagging needs {wanted} labels for each row of y. Check y.")
        y, given = np.full(raw.shape, NO_TARGET), _is_label(raw)
        y[given] = super().encode(_whole(raw[given]), place)
        return y.reshape(len(y), -1)

    def known(self, y: Array) -> Array:
        return np.asarray((y < self.width).all(axis=tuple(range(1, y.ndim))))

    def without_padding(self, y: Array, real: Array) -> Array:
        return np.where(real, y, NO_TARGET)

    def strata(self, y: Array) -> Array:
        """Each row's rarest class."""
        counts = np.append(self.counts(y), np.inf)  # NO_TARGET picks the last.
        return np.asarray(y[np.arange(len(y)), counts[y].argmin(axis=1)], np.int16)

    def mean_columns(self, y: Array) -> Array:
        return super().mean_columns(np.maximum(y[:, 0], 0))

    # Training

    def output_width(self, stack: Stack, loss: Loss | None, given: Shape) -> int:
        return self.width

    def accepts_output(self, output: Shape, loss: Loss) -> bool:
        return output == (*self.shape, self.width)

    def output_fix(self, output: Shape, has_dense: bool) -> str:
        if output[:-1] == self.shape:
            return super().output_fix(output[-1:], has_dense)
        return 'Keep every step: remove "flatten" and pooling, and give gru or lstm output: all.'

    def default_loss(self, link: Link | None, output: Shape) -> Loss:
        return CrossEntropy()

    def check_head(self, head: Head, shape: Shape) -> None:
        if head.loss.takes != "classes":
            raise SettingError(f"does not suit {self.kind}. Use cross_entropy.", ("loss",))
        super().check_head(head, shape)

    def has_target(self, y: Array) -> Array:
        return y >= 0

    def loss_targets(
        self, y: Array, loss: Loss, output: Shape, scale: Array, offset: Array
    ) -> Array:
        return np.maximum(y.astype(np.intp), 0)

    def counts(self, y: Array) -> Array:
        return super().counts(y[y >= 0])

    # From outputs to predictions

    def by_row(self, estimates: Array) -> Array:
        return estimates.reshape(-1, *self.shape, self.width)

    def predictions(self, estimates: Array, decision: Decision) -> Array:
        return super().predictions(estimates, decision).reshape(-1, *self.shape)

    def output_columns(self, estimates: Array, decision: Decision) -> list[tuple[str, Array]]:
        chosen = np.array(self.classes, object)[self.choose(estimates, decision)]
        columns = chosen.reshape(-1, self.answers).T
        return [(f"prediction_{index}", column) for index, column in enumerate(columns)]

    def calibrate_on_validation(
        self, decision: Decision, scores: Array, truth: Array, weights: Array, shares: Array | None
    ) -> Decision:
        given, weights = truth.ravel() >= 0, weights.repeat(self.answers)
        return super().calibrate_on_validation(
            decision, scores[given], truth.ravel()[given], weights[given], shares
        )

    # Scoring

    def results(self, truth: Array, estimates: Array, decision: Decision) -> Results:
        truth = truth.ravel().astype(np.intp)
        if not (given := truth >= 0).all():
            truth, estimates = truth[given], estimates[given]
        return super().results(truth, estimates, decision)

    def mistake_sizes(self, results: Results, rows: Array) -> Array:
        return np.zeros(len(rows))  # A whole row is seldom simply right or wrong.

    def describe(self) -> str:
        return f"Tagging of {spell_shape(self.shape)} positions: {listed(self.classes, 10)}"

    def describe_width(self) -> str:
        return f"{super().describe_width()} at each of {spell_shape(self.shape)} positions"

    def export_estimates(self, scores: str, decision: Decision, onnx: Graph) -> tuple[str, Shape]:
        estimates, _ = super().export_estimates(scores, decision, onnx)
        return estimates, (*self.shape, self.width)


def _whole(labels: Array) -> Array:
    """Whole numbers that are floats only to make room for NaN become integers again."""
    if labels.dtype.kind == "f" and np.all(labels == labels.round()):
        return labels.astype(np.int64)
    return labels


def _is_label(raw: Array) -> Array:
    return np.asarray(raw != "" if raw.dtype.kind == "U" else raw >= 0)
