"""Fast forms of the losses."""

import math
from abc import ABC, abstractmethod

import numpy as np

from nntrain.core.types import TINY, Array
from nntrain.engine.formulas import Formula
from nntrain.engine.kernels import kernel
from nntrain.engine.primitives import exp_of_logits, subtract_row_max
from nntrain.engine.team import Team
from nntrain.losses import CrossEntropy, ElementwiseLoss, Loss, require_matching


class LossTwin(ABC):
    def __init__(self, loss: Loss) -> None:
        self.loss = loss

    def __call__(self, y: Array, target: Array, weights: Array, dy: Array, mean: Array) -> None:
        """Do as `mean_loss` does, but write the result into mean[0], so that a tape can hold it."""
        require_matching(self.loss, y, target)
        if y.ndim != 2 or dy.shape != y.shape or weights.shape != (len(y),):
            raise ValueError(f"y of {y.shape} does not match its gradient or its weights.")
        losses = np.empty(len(y), y.dtype)
        self.measure(y, target, losses, dy)
        _weigh(losses, weights, dy, mean)

    @abstractmethod
    def measure(self, y: Array, target: Array, losses: Array, dy: Array) -> None: ...


class CrossEntropyTwin(LossTwin):
    loss: CrossEntropy

    def measure(self, y: Array, target: Array, losses: Array, dy: Array) -> None:
        _cross_entropy(y, target, self.loss.label_smoothing, losses, dy)


class ElementwiseTwin(LossTwin):
    """Compiled from the loss's own `value` and `derivative`."""

    def __init__(self, loss: ElementwiseLoss) -> None:
        super().__init__(loss)
        self.formula = Formula(
            lambda y, t, width: (loss.value(y, t), loss.derivative(y, t) / width),
            reads=["y", "t"],
            writes=["values", "dy"],
            numbers=["width"],
        )

    def measure(self, y: Array, target: Array, losses: Array, dy: Array) -> None:
        values = np.empty_like(y)
        self.formula(Team(), [y, target, values, dy], [np.array([y.shape[1]], float)])
        _row_means(values, losses)


def loss_twin(loss: Loss) -> LossTwin | None:
    """Raises UntraceableError for an elementwise loss that cannot be compiled."""
    if type(loss) is CrossEntropy:
        return CrossEntropyTwin(loss)
    if isinstance(loss, ElementwiseLoss) and type(loss).measure is ElementwiseLoss.measure:
        return ElementwiseTwin(loss)
    return None


@kernel
def _cross_entropy(y: Array, target: Array, smoothing: float, losses: Array, dy: Array) -> None:
    real = y.dtype.type
    rows, classes = y.shape
    spread, kept = real(smoothing / classes), real(1 - smoothing)
    subtract_row_max(y, dy)
    for row in range(rows):
        if not 0 <= target[row] < classes:
            raise IndexError("A target is not one of the classes.")
        shifted_sum = real(0)
        for k in range(classes):
            shifted_sum += dy[row, k]
        losses[row] = -kept * dy[row, target[row]] - spread * shifted_sum
    exp_of_logits(dy.ravel())
    for row in range(rows):
        total = real(0)
        for k in range(classes):
            total += dy[row, k]
        for k in range(classes):
            dy[row, k] = dy[row, k] / total - spread
        dy[row, target[row]] -= kept
        losses[row] += math.log(total)


@kernel
def _row_means(values: Array, means: Array) -> None:
    for row in range(len(values)):
        total = 0.0
        for k in range(values.shape[1]):
            total += values[row, k]
        means[row] = total / values.shape[1]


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
