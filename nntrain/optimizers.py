"""Optimizers. All parameters lie in one flat array, so a step is one pass over memory."""

import math
from abc import abstractmethod
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nntrain.core.options import Choice, option
from nntrain.core.types import Array
from nntrain.engine.kernels import TINY, kernel
from nntrain.engine.tape import kernels_only
from nntrain.engine.team import PRODUCTS_PER_VALUE, Team

NUMBER, FACTOR = range(2)
"""A clock holds the step's number, counted from 1, and the schedule's factor for the rate."""

_LR_HELP = "The learning rate."
_EPS_HELP = "Added to the divisor, so that nothing is divided by zero."


def clocks_for(first: int, factors: Array) -> Array:
    """A clock for each of the steps from number `first` on."""
    return np.column_stack([first + np.arange(len(factors)), factors])


class Slots(NamedTuple):
    """The flat float32 arrays that a step works on. The first `decayed` weights decay."""

    weights: Array
    gradients: Array
    moments: tuple[Array, ...]
    decayed: int
    threads: int = 1
    starts: tuple[int, ...] = ()
    """Of weight matrices. Each is shared out as its gradient was, to stay in the same cache."""


class Optimizer(Choice):
    """Moves the weights w against their gradient g."""

    family = "optimizer"
    default_type = "adam"
    moments: ClassVar[tuple[str, ...]]

    lr: float = option(1e-3, _LR_HELP, gt=0)
    weight_decay: float = option(0.0, "Adds this times w to g; not for biases or scales.", ge=0)
    clip_norm: float | None = option(None, "Scale the whole gradient down to this length.", gt=0)

    @kernels_only
    def step(self, slots: Slots, clock: Array) -> None:
        if self.clip_norm is not None:
            _clip(slots.gradients, self.clip_norm)
        rule, *settings = self.rule()
        arrays, size = (slots.weights, slots.gradients, *slots.moments), len(slots.weights)
        for start, stop in pairwise(sorted({0, *slots.starts, slots.decayed, size})):
            decay = self.weight_decay if start < slots.decayed else 0.0
            team = Team(slots.threads, PRODUCTS_PER_VALUE * (stop - start))
            team.elementwise(rule, [array[start:stop] for array in arrays], clock, decay, *settings)

    @abstractmethod
    def rule(self) -> tuple[Any, ...]:
        """A kernel, then what it takes after w, g, the moments, the clock and the weight decay."""


class SGD(Optimizer):
    """v = momentum v + g, then w -= lr v; with Nesterov, w -= lr (g + momentum v)."""

    moments = ("velocity",)

    lr: float = option(0.01, _LR_HELP, gt=0)
    momentum: float = option(0.0, "The share of the velocity that carries over.", ge=0, lt=1)
    nesterov: bool = option(False, "Look ahead along the velocity.")

    def rule(self) -> tuple[Any, ...]:
        return _sgd, self.lr, self.momentum, self.nesterov


class Adam(Optimizer):
    """w -= lr m / (sqrt(v) + eps), with m and v the unbiased moving averages of g and g^2."""

    moments = ("mean", "square")
    decoupled: ClassVar[bool] = False

    beta1: float = option(0.9, "The share of m that carries over.", ge=0, lt=1)
    beta2: float = option(0.999, "The share of v that carries over.", ge=0, lt=1)
    eps: float = option(1e-8, _EPS_HELP, gt=0)

    def rule(self) -> tuple[Any, ...]:
        return _adam, self.lr, self.beta1, self.beta2, self.eps, self.decoupled


class AdamW(Adam):
    """Adam, with the decay kept out of the moments: w -= lr weight_decay w."""

    decoupled = True

    weight_decay: float = option(0.01, "How fast weights shrink; not biases or scales.", ge=0)


class RMSprop(Optimizer):
    """v = alpha v + (1 - alpha) g^2, then w -= lr g / (sqrt(v) + eps)."""

    moments = ("square",)

    alpha: float = option(0.99, "The share of v that carries over.", ge=0, lt=1)
    eps: float = option(1e-8, _EPS_HELP, gt=0)

    def rule(self) -> tuple[Any, ...]:
        return _over_root, self.lr, self.alpha, 1 - self.alpha, self.eps


class Adagrad(Optimizer):
    """v += g^2, then w -= lr g / (sqrt(v) + eps)."""

    moments = ("square",)

    lr: float = option(0.01, _LR_HELP, gt=0)
    eps: float = option(1e-10, _EPS_HELP, gt=0)

    def rule(self) -> tuple[Any, ...]:
        return _over_root, self.lr, 1.0, 1.0, self.eps


@kernel
def _flushed(value: float) -> float:
    return value if not abs(value) < np.float32(TINY) else np.float32(0)  # type: ignore[return-value]


@kernel
def _clip(g: Array, limit: float) -> None:
    total = 0.0
    for i in range(len(g)):
        total += float(g[i]) * float(g[i])
    if total > limit * limit:
        for i in range(len(g)):
            g[i] *= np.float32(limit / math.sqrt(total))


@kernel
def _sgd(
    w: Array,
    g: Array,
    v: Array,
    clock: Array,
    decay: float,
    lr: float,
    momentum: float,
    nesterov: bool,
) -> None:
    real, rate = np.float32, np.float32(lr * clock[FACTOR])
    for i in range(len(w)):
        gradient = g[i] + real(decay) * w[i]
        velocity = _flushed(real(momentum) * v[i] + gradient)
        direction = gradient + real(momentum) * velocity if nesterov else velocity
        v[i] = velocity
        w[i] = _flushed(w[i] - rate * direction)


@kernel
def _adam(
    w: Array,
    g: Array,
    m: Array,
    v: Array,
    clock: Array,
    decay: float,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    decoupled: bool,
) -> None:
    real, lr = np.float32, lr * clock[FACTOR]
    # Both bias corrections fold into the rate and eps.
    root = math.sqrt(1 - beta2 ** clock[NUMBER])
    rate, floor = real(lr * root / (1 - beta1 ** clock[NUMBER])), real(eps * root)
    pull, keep = real(0 if decoupled else decay), real(1 - lr * decay if decoupled else 1)
    for i in range(len(w)):
        gradient = g[i] + pull * w[i]
        mean = _flushed(real(beta1) * m[i] + real(1 - beta1) * gradient)
        square = _flushed(real(beta2) * v[i] + real(1 - beta2) * gradient * gradient)
        w[i] = _flushed(keep * w[i] - rate * mean / (np.sqrt(square) + floor))
        m[i], v[i] = mean, square


@kernel
def _over_root(
    w: Array,
    g: Array,
    v: Array,
    clock: Array,
    decay: float,
    lr: float,
    kept: float,
    added: float,
    eps: float,
) -> None:
    real, rate = np.float32, np.float32(lr * clock[FACTOR])
    for i in range(len(w)):
        gradient = g[i] + real(decay) * w[i]
        square = _flushed(real(kept) * v[i] + real(added) * gradient * gradient)
        w[i] = _flushed(w[i] - rate * gradient / (np.sqrt(square) + real(eps)))
        v[i] = square
