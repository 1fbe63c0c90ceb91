"""Layers that turn logits into probabilities."""

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.layers.base import Graph, Layer, Own, Plan


class Softmax(Layer):
    """y = exp(x) / sum(exp(x)) along the last axis; the shape is kept.

    As the last layer it is fused with cross-entropy, so it is never applied twice.
    """

    bounds = (0, 1)

    def plan(self, shape: Shape) -> Plan:
        _require_two_logits(shape)
        return Plan(shape)

    def forward(self, x: Array, y: Array, own: Own) -> None:
        y[...] = softmax(x)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """The slope of y[k] in x[i] is y[k] (1 - y[i]) if i = k, and -y[k] y[i] otherwise.

        Summed against dy[k], that gives dx = y (dy - sum(y dy)).
        """
        dx[...] = softmax_gradient(y, dy)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Softmax(x)


class LogSoftmax(Layer):
    """y = x - log(sum(exp(x))) along the last axis; the shape is kept."""

    bounds = (-np.inf, 0)

    def plan(self, shape: Shape) -> Plan:
        _require_two_logits(shape)
        return Plan(shape)

    def forward(self, x: Array, y: Array, own: Own) -> None:
        y[...] = log_softmax(x)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dx = dy - exp(y) sum(dy)."""
        dx[...] = dy - np.exp(y) * dy.sum(axis=-1, keepdims=True)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.LogSoftmax(x)


def softmax(x: Array) -> Array:
    exp: Array = np.exp(_less_the_largest(x))
    exp /= exp.sum(axis=-1, keepdims=True)
    return exp


def softmax_gradient(y: Array, dy: Array) -> Array:
    """dx, where y = softmax(x)."""
    dx: Array = y * (dy - (y * dy).sum(axis=-1, keepdims=True))
    return dx


def log_softmax(x: Array) -> Array:
    shifted = _less_the_largest(x)
    shifted -= np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return shifted


def _less_the_largest(x: Array) -> Array:
    """Shifting all logits alike changes no probability, and afterwards exp cannot overflow."""
    with np.errstate(over="ignore"):  # A gap too wide for the dtype is -inf, whose exp is 0.
        shifted: Array = x - x.max(axis=-1, keepdims=True)
    return shifted


def _require_two_logits(shape: Shape) -> None:
    if shape[-1] == 1:
        raise ValueError(
            'over one unit is always the same. Use "sigmoid", or give one unit to each class.'
        )
