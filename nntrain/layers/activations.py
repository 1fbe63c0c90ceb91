"""Functions of one number, applied to every element. Each keeps the shape."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from nntrain.core.options import option
from nntrain.core.types import Array, Shape, Values
from nntrain.layers.base import Graph, Layer, Own


class Activation(Layer):
    """y = value(x), elementwise.

    A subclass gives `value` and `derivative`, as NumPy expressions of x, y and its options.
    """

    @abstractmethod
    def value(self, x: Values) -> Values: ...

    @abstractmethod
    def derivative(self, x: Values, y: Values) -> Values:
        """The slope of `value` at x, where y = value(x)."""

    def forward(self, x: Array, y: Array, own: Own) -> None:
        y[...] = self.value(x)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        dx[...] = dy * self.derivative(x, y)


def sigmoid(x: Values) -> Values:
    # Past 30 the result is 0 or 1 for any purpose, and exp could overflow.
    return 1 / (1 + np.exp(-np.clip(x, -30, 30)))


def softplus(x: Values) -> Values:
    """log(1 + exp(x)), arranged so that exp cannot overflow."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


class ReLU(Activation):
    """y = max(x, 0), elementwise."""

    bounds = (0, math.inf)

    def value(self, x: Values) -> Values:
        return np.maximum(x, 0)

    def derivative(self, x: Values, y: Values) -> Values:
        return x > 0

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Relu(x)


class LeakyReLU(Activation):
    """y = x where x > 0, else slope x; elementwise."""

    slope: float = option(0.01, "The slope below zero.", ge=0, le=1)

    def value(self, x: Values) -> Values:
        return np.where(x > 0, x, self.slope * x)

    def derivative(self, x: Values, y: Values) -> Values:
        return np.where(x > 0, 1, self.slope)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.LeakyRelu(x, alpha=self.slope)


class Sigmoid(Activation):
    """y = 1 / (1 + exp(-x)), elementwise.

    As the last layer it is fused with binary cross-entropy.
    """

    bounds = (0, 1)

    def value(self, x: Values) -> Values:
        return sigmoid(x)

    def derivative(self, x: Values, y: Values) -> Values:
        return y * (1 - y)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Sigmoid(x)


class Tanh(Activation):
    """y = tanh(x), elementwise."""

    bounds = (-1, 1)

    def value(self, x: Values) -> Values:
        return np.tanh(x)

    def derivative(self, x: Values, y: Values) -> Values:
        return 1 - y**2

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Tanh(x)


class ELU(Activation):
    """y = x where x > 0, else alpha (exp(x) - 1); elementwise."""

    alpha: float = option(1.0, "How far below zero the output levels off.", gt=0)

    def value(self, x: Values) -> Values:
        return _elu(x, self.alpha)

    def derivative(self, x: Values, y: Values) -> Values:
        return np.where(x > 0, 1, y + self.alpha)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Elu(x, alpha=self.alpha)


_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


class SELU(Activation):
    """y = 1.0507 elu(x) with alpha = 1.6733, elementwise. Use it with `init: lecun_normal`."""

    def value(self, x: Values) -> Values:
        return _SELU_SCALE * _elu(x, _SELU_ALPHA)

    def derivative(self, x: Values, y: Values) -> Values:
        return np.where(x > 0, _SELU_SCALE, y + _SELU_SCALE * _SELU_ALPHA)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Selu(x)


def _elu(x: Values, alpha: float) -> Values:
    # np.where computes both of its branches, so the minimum keeps exp from overflowing.
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


class SiLU(Activation):
    """y = x sigmoid(x), elementwise."""

    def value(self, x: Values) -> Values:
        return x * sigmoid(x)

    def derivative(self, x: Values, y: Values) -> Values:
        s = sigmoid(x)
        return s + x * s * (1 - s)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Mul(x, onnx.Sigmoid(x))


_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


class GELU(Activation):
    """y = x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2, elementwise.

    This is the tanh form, within 0.0005 of x times the normal distribution function.
    """

    exact: bool = option(
        False, "Use the normal distribution function itself.", exclude_if=lambda exact: not exact
    )

    def value(self, x: Values) -> Values:
        if self.exact:
            return x * normal_cdf(x)
        t = np.tanh(_GELU_SCALE * (x + _GELU_CUBIC * x**3))
        return x * (1 + t) / 2

    def derivative(self, x: Values, y: Values) -> Values:
        if self.exact:
            return normal_cdf(x) + x * normal_density(x)
        t = np.tanh(_GELU_SCALE * (x + _GELU_CUBIC * x**3))
        dt = (1 - t**2) * _GELU_SCALE * (1 + 3 * _GELU_CUBIC * x**2)
        return (1 + t + x * dt) / 2

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Gelu(x, approximate="none" if self.exact else "tanh")

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [*super().examples(), ({"exact": True}, (7,))]


def normal_density(x: Values) -> Values:
    # The limit keeps the result from becoming subnormal, which is slow.
    return np.exp(-np.minimum(x**2 / 2, 60)) / math.sqrt(2 * math.pi)


def normal_cdf(x: Values) -> Values:
    """NumPy has no erf. This is formula 26.2.17 of Abramowitz and Stegun, right to 7.5e-8."""
    t = 1 / (1 + 0.2316419 * np.abs(x))
    series = 1.781477937 + t * (-1.821255978 + t * 1.330274429)
    tail = normal_density(x) * t * (0.319381530 + t * (-0.356563782 + t * series))
    return np.where(x > 0, 1 - tail, tail)


class Mish(Activation):
    """y = x tanh(log(1 + exp(x))), elementwise."""

    def value(self, x: Values) -> Values:
        return x * np.tanh(softplus(x))

    def derivative(self, x: Values, y: Values) -> Values:
        t = np.tanh(softplus(x))
        return t + x * (1 - t**2) * sigmoid(x)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Mish(x)
