"""Layers that turn scores into probabilities."""

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.layers.base import Graph, Layer, Own, Plan


class Softmax(Layer):
    """y = exp(x) / sum(exp(x)) along the last axis; the shape is kept.

    As the last layer it is fused with cross-entropy, so it is never applied twice.
    """

    bounds = (0, 1)

    def plan(self, shape: Shape) -> Plan:
        _require_two_scores(shape)
        return Plan(shape)

    def forward(self, x: Array, y: Array, own: Own) -> None:
        _subtract_max(x, y)
        np.exp(y, out=y)
        y /= y.sum(axis=-1, keepdims=True)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dx = y (dy - sum(y dy)): the Jacobian is never formed."""
        np.subtract(dy, np.vecdot(y, dy)[..., None], out=dx)
        dx *= y

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Softmax(x)


class LogSoftmax(Layer):
    """y = x - log(sum(exp(x))) along the last axis; the shape is kept."""

    bounds = (-np.inf, 0)

    def plan(self, shape: Shape) -> Plan:
        _require_two_scores(shape)
        return Plan(shape, scratch={"exp": shape})

    def forward(self, x: Array, y: Array, own: Own) -> None:
        _subtract_max(x, y)
        np.exp(y, out=own.exp)
        y -= np.log(own.exp.sum(axis=-1, keepdims=True))

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dx = dy - exp(y) sum(dy)."""
        np.exp(y, out=dx)
        dx *= -dy.sum(axis=-1, keepdims=True)
        dx += dy

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.LogSoftmax(x)


def _subtract_max(x: Array, y: Array) -> None:
    """Shifting changes no probability, and afterwards exp cannot overflow."""
    with np.errstate(over="ignore"):  # A gap too wide for the dtype is -inf, whose exp is 0.
        np.subtract(x, x.max(axis=-1, keepdims=True), out=y)


def _require_two_scores(shape: Shape) -> None:
    if shape[-1] == 1:
        raise ValueError(
            'over one unit is always the same. Use "sigmoid", or give one unit to each class.'
        )
