"""Functions of one number, applied to every element. Each keeps the shape."""

import math
from typing import ClassVar

import numpy as np

from nntrain.core.options import option
from nntrain.core.types import Array, Shape
from nntrain.engine import primitives
from nntrain.engine.kernels import kernel
from nntrain.engine.tape import kernels_only
from nntrain.layers.base import Graph, Layer, Own, Plan

_EXP_LIMIT = 30  # exp(-30) is as good as 0, yet its products with gradients are not subnormal.


class ReLU(Layer):
    """y = max(x, 0), elementwise."""

    bounds = (0, math.inf)

    @kernels_only
    def forward(self, x: Array, y: Array, own: Own) -> None:
        own.team.elementwise(_rectify, (x, y))

    @kernels_only
    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dx = dy where x > 0, else 0."""
        own.team.elementwise(_pass_where_positive, (y, dy, dx))

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Relu(x)


class LeakyReLU(Layer):
    """y = x where x > 0, else slope x; elementwise."""

    slope: float = option(0.01, "The slope below zero.", ge=0, le=1)

    def forward(self, x: Array, y: Array, own: Own) -> None:
        np.multiply(x, self.slope, out=y)
        np.maximum(x, y, out=y)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dx = dy where x > 0, else slope dy."""
        np.greater(x, 0, out=dx)
        np.maximum(dx, self.slope, out=dx)
        dx *= dy

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.LeakyRelu(x, alpha=self.slope)


class Sigmoid(Layer):
    """y = 1 / (1 + exp(-x)), elementwise.

    As the last layer it is fused with binary cross-entropy.
    """

    bounds = (0, 1)

    def forward(self, x: Array, y: Array, own: Own) -> None:
        _sigmoid(x, y)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dx = dy y (1 - y)."""
        np.subtract(1, y, out=dx)
        dx *= y
        dx *= dy

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Sigmoid(x)


class Tanh(Layer):
    """y = tanh(x), elementwise."""

    bounds = (-1, 1)

    def forward(self, x: Array, y: Array, own: Own) -> None:
        np.tanh(x, out=y)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dx = dy (1 - y^2)."""
        np.square(y, out=dx)
        np.subtract(1, dx, out=dx)
        dx *= dy

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Tanh(x)


class ELU(Layer):
    """y = x where x > 0, else alpha (exp(x) - 1); elementwise."""

    alpha: float = option(1.0, "How far below zero the output levels off.", gt=0)

    def forward(self, x: Array, y: Array, own: Own) -> None:
        _elu_forward(x, y, self.alpha, 1.0)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dx = dy where x > 0, else dy (y + alpha)."""
        _elu_backward(y.ravel(), dy.ravel(), dx.ravel(), self.alpha, 1.0)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Elu(x, alpha=self.alpha)


class SELU(Layer):
    """y = 1.0507 elu(x) with alpha = 1.6733, elementwise. Use it with `init: lecun_normal`."""

    def forward(self, x: Array, y: Array, own: Own) -> None:
        _elu_forward(x, y, _SELU_ALPHA, _SELU_SCALE)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dx = scale dy where x > 0, else dy (y + scale alpha)."""
        _elu_backward(y.ravel(), dy.ravel(), dx.ravel(), _SELU_ALPHA, _SELU_SCALE)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Selu(x)


class SiLU(Layer):
    """y = x sigmoid(x), elementwise."""

    # GELU is the same, with sigmoid(a x + b x^3) for the gate.
    terms: ClassVar[tuple[float, float]] = (1.0, 0.0)

    def plan(self, shape: Shape) -> Plan:
        return Plan(shape, scratch={"gate": shape})

    @kernels_only
    def forward(self, x: Array, y: Array, own: Own) -> None:
        own.team.elementwise(_gate_forward, (x, own.gate, y), *self.terms)

    @kernels_only
    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dx = dy s (1 + x (1 - s) u'), where the gate is s = sigmoid(u)."""
        own.team.elementwise(_gate_backward, (x, own.gate, dy, dx), *self.terms)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Mul(x, onnx.Sigmoid(x))


class GELU(SiLU):
    """y = x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2, elementwise.

    This is the tanh form, within 0.0005 of x times the normal distribution function.
    """

    # (1 + tanh(v)) / 2 is sigmoid(2 v).
    terms = (math.sqrt(8 / math.pi), 0.044715 * math.sqrt(8 / math.pi))

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Gelu(x, approximate="tanh")


class Mish(Layer):
    """y = x tanh(log(1 + exp(x))), elementwise."""

    def plan(self, shape: Shape) -> Plan:
        return Plan(shape, scratch={"sigmoid": shape, "gate": shape})

    def forward(self, x: Array, y: Array, own: Own) -> None:
        # With s = sigmoid(x) and n = s (2 - s), the tanh is n / (2 - n): no log is needed.
        _sigmoid(x, own.sigmoid)
        np.subtract(2, own.sigmoid, out=own.gate)
        own.gate *= own.sigmoid
        np.subtract(2, own.gate, out=y)
        own.gate /= y
        np.multiply(x, own.gate, out=y)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dx = dy (t + (x - y t) sigmoid(x)), with t the tanh."""
        np.multiply(y, own.gate, out=dx)
        np.subtract(x, dx, out=dx)
        dx *= own.sigmoid
        dx += own.gate
        dx *= dy

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Mish(x)


_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _sigmoid(x: Array, y: Array) -> None:
    np.clip(x, -_EXP_LIMIT, _EXP_LIMIT, out=y)
    np.negative(y, out=y)
    np.exp(y, out=y)
    y += 1
    np.reciprocal(y, out=y)


def _elu_forward(x: Array, y: Array, alpha: float, scale: float) -> None:
    np.clip(x, -_EXP_LIMIT, 0, out=y)
    np.exp(y, out=y)
    _elu_select(x.ravel(), y.ravel(), alpha, scale)


@kernel
def _rectify(x: Array, y: Array) -> None:
    for i in range(len(x)):
        y[i] = x.dtype.type(0) if x[i] < 0 else x[i]  # Written so that NaN passes through.


@kernel
def _pass_where_positive(y: Array, dy: Array, dx: Array) -> None:
    for i in range(len(y)):
        upstream = dy[i]
        dx[i] = upstream if y[i] > 0 else y.dtype.type(0)


@kernel
def _elu_select(x: Array, exp: Array, alpha: float, scale: float) -> None:
    real = x.dtype.type
    for i in range(len(x)):
        below = real(alpha) * (exp[i] - real(1))
        exp[i] = real(scale) * (x[i] if x[i] > 0 else below)


@kernel
def _elu_backward(y: Array, dy: Array, dx: Array, alpha: float, scale: float) -> None:
    real = y.dtype.type
    for i in range(len(y)):
        dx[i] = dy[i] * (real(scale) if y[i] > 0 else y[i] + real(scale * alpha))


@kernel
def _gate_forward(x: Array, gate: Array, y: Array, linear: float, cubic: float) -> None:
    real = x.dtype.type
    for i in range(len(x)):
        u = x[i] * (real(linear) + real(cubic) * x[i] * x[i])
        odds = primitives.exp(min(max(-u, real(-_EXP_LIMIT)), real(_EXP_LIMIT)))
        sigmoid = real(1) / (real(1) + odds)
        gate[i], y[i] = sigmoid, x[i] * sigmoid


@kernel
def _gate_backward(
    x: Array, gate: Array, dy: Array, dx: Array, linear: float, cubic: float
) -> None:
    real = x.dtype.type
    for i in range(len(x)):
        slope = real(linear) + real(3 * cubic) * x[i] * x[i]
        dx[i] = dy[i] * gate[i] * (real(1) + x[i] * (real(1) - gate[i]) * slope)
