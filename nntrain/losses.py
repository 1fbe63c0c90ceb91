"""Losses: how wrong each sample's output is, and which way to move it."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import PositiveFloat

from nntrain.core.blame import blaming
from nntrain.core.errors import InputError
from nntrain.core.options import Choice, Options, one_message, option
from nntrain.core.types import Array, Values
from nntrain.core.wording import spell_shape
from nntrain.layers.activations import sigmoid, softplus
from nntrain.layers.softmax import log_softmax


class Loss(Choice):
    """A loss for each sample. Training lowers their weighted mean."""

    family = "loss"
    takes: ClassVar[Literal["numbers", "classes"]] = "numbers"
    """With "numbers", `target` is shaped like `y`, and classes come one-hot. With "classes", it
    holds one class index for each sample, and `y` holds one logit for each class."""
    approximate_gradient: ClassVar[bool] = False
    """Set this where `dy` is not meant to be the true gradient. Training then does not check it."""

    @abstractmethod
    def measure(self, y: Array, target: Array, losses: Array, dy: Array) -> None:
        """Write each sample's loss into `losses`, and that loss's gradient into its row of `dy`."""

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        """The options that gradcheck tries."""
        return [{}]


def mean_loss(loss: Loss, y: Array, target: Array, weights: Array, dy: Array) -> float:
    """Return the mean of weights times losses, and leave the gradient of that mean in `dy`."""
    require_matching(loss, y, target)
    losses = np.full(len(y), np.nan, y.dtype)
    with blaming(loss, "measure"):
        loss.measure(y, target, losses, dy)
    dy *= weights[:, None] / len(y)
    return float(np.mean(weights * losses, dtype=float))


def require_matching(loss: Loss, y: Array, target: Array) -> None:
    if target.shape != (y.shape[:1] if loss.takes == "classes" else y.shape):
        raise InputError(
            f"{loss.type_name()} gets outputs of {spell_shape(y.shape)} but targets of "
            f"{spell_shape(target.shape)}, and losses never broadcast. Make them agree."
        )


class ElementwiseLoss(Loss):
    """loss = the mean of value(y, t) over a sample's outputs.

    A subclass gives `value` and `derivative`, as NumPy expressions of y, t and its options.
    """

    @abstractmethod
    def value(self, y: Values, t: Values) -> Values: ...

    @abstractmethod
    def derivative(self, y: Values, t: Values) -> Values:
        """The slope of `value` in y."""

    def measure(self, y: Array, target: Array, losses: Array, dy: Array) -> None:
        losses[...] = self.value(y, target).mean(axis=1)
        dy[...] = self.derivative(y, target) / y.shape[1]


class ClassLoss(Loss):
    """A loss on logits, which applies the last softmax or sigmoid itself."""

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

    def smoothed(self, t: Values, classes: int) -> Values:
        return (1 - self.label_smoothing) * t + self.label_smoothing / classes

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"label_smoothing": 0.1}, {}]


class CrossEntropy(ClassLoss):
    """loss = -sum(t log(softmax(y))), with t the one-hot target. dy = softmax(y) - t."""

    takes = "classes"

    def measure(self, y: Array, target: Array, losses: Array, dy: Array) -> None:
        classes = y.shape[1]
        t = self.smoothed(target[:, None] == np.arange(classes), classes)
        log_p = log_softmax(y)
        losses[...] = -(t * log_p).sum(axis=1)
        dy[...] = np.exp(log_p) - t


class BinaryCrossEntropy(ClassLoss, ElementwiseLoss):
    """loss = -mean(t log(p) + (1 - t) log(1 - p)), with p = sigmoid(y). dy = (p - t) / width."""

    def value(self, y: Values, t: Values) -> Values:
        # log(1 - p) is -softplus(y), and log(p) is y more than that.
        return softplus(y) - self.smoothed(t, 2) * y

    def derivative(self, y: Values, t: Values) -> Values:
        return sigmoid(y) - self.smoothed(t, 2)


class MSE(ElementwiseLoss):
    """loss = mean((y - t)^2). dy = 2 (y - t) / width."""

    def value(self, y: Values, t: Values) -> Values:
        return (y - t) ** 2

    def derivative(self, y: Values, t: Values) -> Values:
        return 2 * (y - t)


class MAE(ElementwiseLoss):
    """loss = mean(|y - t|). dy = sign(y - t) / width."""

    def value(self, y: Values, t: Values) -> Values:
        return np.abs(y - t)

    def derivative(self, y: Values, t: Values) -> Values:
        return np.sign(y - t)


class Huber(ElementwiseLoss):
    """With e = y - t and c = clip(e, -delta, delta): loss = mean(c (e - c / 2)). dy = c / width."""

    delta: float = option(
        1.0, "Where the loss turns from square to linear, in deviations of the target.", gt=0
    )

    def value(self, y: Values, t: Values) -> Values:
        c = self.derivative(y, t)
        return c * (y - t - c / 2)

    def derivative(self, y: Values, t: Values) -> Values:
        return np.clip(y - t, -self.delta, self.delta)


class LogLinkLoss(ElementwiseLoss):
    """For targets of 0 or more. The output is the logarithm of the mean, m = exp(y), so that
    predictions are positive and effects multiply. Each loss is half a deviance, and is least at the
    target's mean.
    """

    @property
    def allows_zero(self) -> bool:
        return True

    def log(self, t: Values) -> Values:
        return np.log(np.maximum(t, 1e-30))


class Poisson(LogLinkLoss):
    """For counts. With m = exp(y): loss = mean(m - t + t log(t / m)). dy = (m - t) / width."""

    def value(self, y: Values, t: Values) -> Values:
        return np.exp(y) - t + t * (self.log(t) - y)

    def derivative(self, y: Values, t: Values) -> Values:
        return np.exp(y) - t


class Tweedie(LogLinkLoss):
    """For amounts whose variance grows as m^p, with m = exp(y). dy = m^(1 - p) (m - t) / width."""

    power: float = option(
        1.5,
        "p. Near 1 it is like poisson. At 2, errors count relative to m, and t cannot be 0.",
        gt=1,
        le=2,
    )

    @property
    def allows_zero(self) -> bool:
        return self.power < 2

    def value(self, y: Values, t: Values) -> Values:
        if self.power == 2:
            return t * np.exp(-y) - 1 + y - self.log(t)
        a, b = 2 - self.power, self.power - 1
        return np.exp(a * y) / a + t * np.exp(-b * y) / b - np.exp(a * self.log(t)) / (a * b)

    def derivative(self, y: Values, t: Values) -> Values:
        return np.exp((2 - self.power) * y) - t * np.exp((1 - self.power) * y)

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{}, {"power": 2}]


class TargetLoss(Options):
    """The loss for one of several targets."""

    outputs: int = option(..., "How many of the outputs, in order, are this target's.", gt=0)
    loss: Annotated[Loss, Loss.field()] = option(..., "Its loss.")


class Joint(Loss):
    """For several targets: loss = the sum of each one's loss, on its own outputs.

    A class comes one-hot. A target that is NaN is missing, and adds nothing.
    """

    parts: tuple[TargetLoss, ...] = option(..., "One for each target.", min_length=1)

    def measure(self, y: Array, target: Array, losses: Array, dy: Array) -> None:
        ends = np.cumsum([part.outputs for part in self.parts])[:-1]
        slices = (np.split(whole, ends, axis=1) for whole in (y, target, dy))
        losses[...], own_losses = 0, np.empty_like(losses)
        for part, own_y, t, own_dy in zip(self.parts, *slices, strict=True):
            given = ~np.isnan(t[:, :1])
            t = t.argmax(axis=1) if part.loss.takes == "classes" else np.where(given, t, 0)
            part.loss.measure(own_y, t, own_losses, own_dy)
            losses += own_losses * given[:, 0]
            own_dy *= given

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"parts": [{"outputs": 1, "loss": "mse"}, {"outputs": 3, "loss": "cross_entropy"}]}]
