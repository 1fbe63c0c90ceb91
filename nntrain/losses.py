"""Losses: how wrong each row's output is, and which way to move it."""

import math
from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import PositiveFloat

from nntrain.core.errors import InputError
from nntrain.core.options import Choice, one_message, option
from nntrain.core.types import Array
from nntrain.core.wording import spell_shape
from nntrain.engine import primitives
from nntrain.engine.kernels import TINY, kernel
from nntrain.engine.tape import kernels_only, run


class Loss(Choice):
    """A loss for each row. Training lowers their weighted mean."""

    family = "loss"
    takes: ClassVar[Literal["numbers", "classes"]] = "numbers"
    """With "numbers", `target` is shaped like `y`, and classes come one-hot. With "classes", it
    holds one class index for each row, and `y` holds one score for each class."""

    @abstractmethod
    def measure(self, y: Array, target: Array, losses: Array, dy: Array) -> None:
        """Write each row's loss into `losses`, and that loss's gradient into the row of `dy`."""

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        """The options that gradcheck tries."""
        return [{}]


class ClassLoss(Loss):
    """A loss on raw class scores, which applies the last softmax or sigmoid itself."""

    label_smoothing: float = option(
        0.0, "The share of each target that is spread evenly over all classes.", ge=0, lt=1
    )
    class_weights: Annotated[
        Literal["balanced"] | dict[str, PositiveFloat] | None,
        one_message('must be "balanced", or positive weights by class: {yes: 5}.'),
    ] = option(
        None,
        "`balanced`, or weights by class name. They sway predictions towards heavy classes, "
        "while probabilities are corrected to stay true.",
    )

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{}, {"label_smoothing": 0.1}]


class CrossEntropy(ClassLoss):
    """loss = -sum(t log(softmax(y))), with t the one-hot target. dy = softmax(y) - t."""

    takes = "classes"

    @kernels_only
    def measure(self, y: Array, target: Array, losses: Array, dy: Array) -> None:
        _cross_entropy(y, target, self.label_smoothing, losses, dy)


class BinaryCrossEntropy(ClassLoss):
    """loss = -mean(t log(p) + (1 - t) log(1 - p)), with p = sigmoid(y). dy = (p - t) / width."""

    def measure(self, y: Array, target: Array, losses: Array, dy: Array) -> None:
        smoothed = target + self.label_smoothing * (0.5 - target)
        softplus = np.logaddexp(0, y)  # log(1 + exp(y)), which is -log(1 - p), without overflow.
        np.mean(softplus - smoothed * y, axis=1, out=losses)
        np.divide(np.exp(y - softplus) - smoothed, y.shape[1], out=dy)


class MSE(Loss):
    """loss = mean((y - t)^2). dy = 2 (y - t) / width."""

    @kernels_only
    def measure(self, y: Array, target: Array, losses: Array, dy: Array) -> None:
        _squared_error(y, target, losses, dy)


class MAE(Loss):
    """loss = mean(|y - t|). dy = sign(y - t) / width."""

    def measure(self, y: Array, target: Array, losses: Array, dy: Array) -> None:
        error = y - target
        np.mean(np.abs(error), axis=1, out=losses)
        np.divide(np.sign(error), y.shape[1], out=dy)


class Huber(Loss):
    """With e = y - t and c = clip(e, -delta, delta): loss = mean(c (e - c / 2)). dy = c / width."""

    delta: float = option(
        1.0, "Where the loss turns from square to linear, in deviations of the target.", gt=0
    )

    def measure(self, y: Array, target: Array, losses: Array, dy: Array) -> None:
        error = y - target
        np.clip(error, -self.delta, self.delta, out=dy)
        np.mean(dy * (error - dy / 2), axis=1, out=losses)
        dy /= y.shape[1]


def mean_loss(loss: Loss, y: Array, target: Array, weights: Array, dy: Array) -> float:
    """Return the mean of weights x losses, and leave the gradient of that mean in `dy`."""
    write_mean(loss, y, target, weights, np.full(len(y), np.nan, y.dtype), dy, mean := np.empty(1))
    return float(mean[0])


@kernels_only
def write_mean(
    loss: Loss, y: Array, target: Array, weights: Array, losses: Array, dy: Array, mean: Array
) -> None:
    if target.shape != (y.shape[:1] if loss.takes == "classes" else y.shape):
        raise InputError(
            f"{loss.type_name()} gets outputs of {spell_shape(y.shape)} but targets of "
            f"{spell_shape(target.shape)}, and losses never broadcast. Make them agree."
        )
    run(loss.measure, y, target, losses, dy)
    _weigh(losses, weights, dy, mean)


@kernel
def _cross_entropy(y: Array, target: Array, smoothing: float, losses: Array, dy: Array) -> None:
    real = y.dtype.type
    rows, classes = y.shape
    spread, kept = real(smoothing / classes), real(1 - smoothing)
    for row in range(rows):
        top = y[row, 0]
        for k in range(classes):
            top = max(top, y[row, k])
        shifted_sum = real(0)
        for k in range(classes):
            dy[row, k] = y[row, k] - top
            shifted_sum += dy[row, k]
        losses[row] = -kept * dy[row, target[row]] - spread * shifted_sum
    flat = dy.ravel()  # One long loop vectorises, where a short one for each row would not.
    for i in range(len(flat)):
        flat[i] = real(0) if flat[i] < real(math.log(TINY)) else primitives.exp(flat[i])
    for row in range(rows):
        total = real(0)
        for k in range(classes):
            total += dy[row, k]
        for k in range(classes):
            dy[row, k] = dy[row, k] / total - spread
        dy[row, target[row]] -= kept
        losses[row] += math.log(total)


@kernel
def _squared_error(y: Array, target: Array, losses: Array, dy: Array) -> None:
    rows, width = y.shape
    for row in range(rows):
        total = 0.0
        for k in range(width):
            error = y[row, k] - target[row, k]
            total += error * error
            dy[row, k] = 2 * error / width
        losses[row] = total / width


@kernel
def _weigh(losses: Array, weights: Array, dy: Array, mean: Array) -> None:
    real = dy.dtype.type
    total = 0.0
    for row in range(dy.shape[0]):
        total += weights[row] * losses[row]
        share = real(weights[row] / dy.shape[0])
        for k in range(dy.shape[1]):
            gradient = dy[row, k] * share
            dy[row, k] = real(0) if abs(gradient) < real(TINY) else gradient
    mean[0] = total / len(dy)
