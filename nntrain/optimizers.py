"""Optimizers: how each step moves the weights w against their gradient g."""

import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from nntrain.core.options import Choice, option
from nntrain.core.types import TINY, Array, Values

_LR_HELP = "The learning rate."
_EPS_HELP = "Added to the divisor, so that nothing is divided by zero."

NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
"""Keller Jordan's coefficients. They raise small values quickly, and leave all near 1."""
NEWTON_SCHULZ_STEPS, NEWTON_SCHULZ_EPS = 5, 1e-12

Several = tuple[Values, ...]


class Optimizer(Choice):
    """Moves the weights w against their gradient g."""

    family = "optimizer"
    default_type = "adam"
    moments: ClassVar[tuple[str, ...]]
    """The names of the arrays that it carries from step to step. They start at zero."""

    lr: float = option(1e-3, _LR_HELP, gt=0)
    weight_decay: float = option(0.0, "Adds this times w to g; not for biases or scales.", ge=0)
    clip_norm: float | None = option(None, "Scale the whole gradient down to this length.", gt=0)

    @abstractmethod
    def update(self, w: Values, g: Values, moments: Several, lr: float, t: float) -> Several:
        """Return the new w and the new moments, elementwise. `t` counts the steps from 1."""

    def decayed(self, w: Values, g: Values, lr: float, decay: float) -> Several:
        """Return w and g after weight decay."""
        return w, g + decay * w

    def step(
        self, w: Values, g: Values, moments: Several, lr: float, t: float, decay: float
    ) -> Several:
        """Weight decay and then the update. `lr` is the rate that the schedule gives this step."""
        w, g = self.decayed(w, g, lr, decay)
        results = self.update(w, g, moments, lr, t)
        # Moments that fade away would become subnormal numbers, which are very slow.
        return tuple(np.where(np.abs(new) < TINY, 0, new) for new in results)


def clipped(g: Array, limit: float) -> Array:
    """The gradient of all the weights, scaled down if it is longer than `limit`."""
    length = float(np.linalg.norm(g.astype(float)))
    return g * (limit / length) if length > limit else g


class SGD(Optimizer):
    """v = momentum v + g, then w -= lr v; with Nesterov, w -= lr (g + momentum v)."""

    moments = ("velocity",)

    lr: float = option(0.01, _LR_HELP, gt=0)
    momentum: float = option(0.0, "The share of the velocity that carries over.", ge=0, lt=1)
    nesterov: bool = option(False, "Look ahead along the velocity.")

    def update(self, w: Values, g: Values, moments: Several, lr: float, t: float) -> Several:
        (v,) = moments
        v = self.momentum * v + g
        direction = g + self.momentum * v if self.nesterov else v
        return w - lr * direction, v


class Adam(Optimizer):
    """w -= lr m / (sqrt(v) + eps), with m and v the unbiased moving averages of g and g^2."""

    moments = ("mean", "square")

    beta1: float = option(0.9, "The share of m that carries over.", ge=0, lt=1)
    beta2: float = option(0.999, "The share of v that carries over.", ge=0, lt=1)
    eps: float = option(1e-8, _EPS_HELP, gt=0)

    def update(self, w: Values, g: Values, moments: Several, lr: float, t: float) -> Several:
        m, v = moments
        m = self.beta1 * m + (1 - self.beta1) * g
        v = self.beta2 * v + (1 - self.beta2) * g**2
        # Both averages start at zero, which makes them too small in the first steps.
        unbiased_m, unbiased_v = m / (1 - self.beta1**t), v / (1 - self.beta2**t)
        return w - lr * unbiased_m / (np.sqrt(unbiased_v) + self.eps), m, v


class AdamW(Adam):
    """Adam, with the decay kept out of the moments: w -= lr weight_decay w."""

    weight_decay: float = option(0.01, "How fast weights shrink; not biases or scales.", ge=0)

    def decayed(self, w: Values, g: Values, lr: float, decay: float) -> Several:
        return (1 - lr * decay) * w, g


class Muon(AdamW):
    """For a hidden matrix, w -= lr s orthogonalized(u), where u is g with Nesterov momentum and
    s = sqrt(max(1, outputs / inputs)). AdamW trains the rest: biases, scales, embeddings, and the
    first and last matrices.
    """

    lr: float = option(0.01, _LR_HELP, gt=0)
    beta2: float = option(0.95, "The share of v that carries over.", ge=0, lt=1)
    momentum: float = option(0.95, "The share of a matrix's m that carries over.", ge=0, lt=1)

    def matrix_step(self, w: Array, g: Array, m: Array, lr: float, decay: float) -> Several:
        """Return the new w and m of a hidden matrix of (inputs, outputs)."""
        u, m = self.with_momentum(g, m)
        return self.moved(w, orthogonalized(u), lr, decay, self.step_scale(w)), m

    def with_momentum(self, g: Values, m: Values) -> Several:
        m = self.momentum * m + (1 - self.momentum) * g
        return self.momentum * m + (1 - self.momentum) * g, np.where(np.abs(m) < TINY, 0, m)

    def moved(self, w: Values, direction: Values, lr: float, decay: float, scale: float) -> Values:
        return (1 - lr * decay) * w - lr * scale * direction

    def step_scale(self, w: Array) -> float:
        return math.sqrt(max(1, w.shape[1] / w.shape[0]))


def orthogonalized(u: Array) -> Array:
    """u with its singular values brought near 1, so rare directions move as far as common ones.

    Each Newton-Schulz step turns every singular value s into a s + b s^3 + c s^5.
    """
    if len(u) > u.shape[1]:  # The smaller of the two Gram matrices is cheaper.
        return orthogonalized(u.T).T
    a, b, c = NEWTON_SCHULZ
    x: Array = u / (np.linalg.norm(u) + NEWTON_SCHULZ_EPS)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.T
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x


class RMSprop(Optimizer):
    """v = alpha v + (1 - alpha) g^2, then w -= lr g / (sqrt(v) + eps)."""

    moments = ("square",)

    alpha: float = option(0.99, "The share of v that carries over.", ge=0, lt=1)
    eps: float = option(1e-8, _EPS_HELP, gt=0)

    def update(self, w: Values, g: Values, moments: Several, lr: float, t: float) -> Several:
        (v,) = moments
        v = self.alpha * v + (1 - self.alpha) * g**2
        return w - lr * g / (np.sqrt(v) + self.eps), v


class Adagrad(Optimizer):
    """v += g^2, then w -= lr g / (sqrt(v) + eps)."""

    moments = ("square",)

    lr: float = option(0.01, _LR_HELP, gt=0)
    eps: float = option(1e-10, _EPS_HELP, gt=0)

    def update(self, w: Values, g: Values, moments: Several, lr: float, t: float) -> Several:
        (v,) = moments
        v = v + g**2
        return w - lr * g / (np.sqrt(v) + self.eps), v
