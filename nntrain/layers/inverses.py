"""From probabilities back to logits.

A loss on classes applies softmax or sigmoid itself. Where the stack has done so already, in a layer
that the loss cannot replace, the builder adds one of these, so that it is not done twice.
"""

import numpy as np

from nntrain.core.types import TINY, Values
from nntrain.layers.activations import Activation
from nntrain.layers.base import Graph, Own

_ALMOST_ONE = 1 - 2**-24  # The largest float32 below 1.


class Log(Activation):
    """y = log(x). If x sums to 1, then softmax(y) = x."""

    listed = False

    def value(self, x: Values) -> Values:
        return np.log(np.maximum(x, TINY))

    def derivative(self, x: Values, y: Values) -> Values:
        return 1 / np.maximum(x, TINY)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Log(onnx.Max(x, TINY))


class Logit(Activation):
    """y = log(x / (1 - x)), so that sigmoid(y) = x."""

    listed = False

    def value(self, x: Values) -> Values:
        p = np.clip(x, TINY, _ALMOST_ONE)
        return np.log(p / (1 - p))

    def derivative(self, x: Values, y: Values) -> Values:
        p = np.clip(x, TINY, _ALMOST_ONE)
        return 1 / (p * (1 - p))

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        p = onnx.Clip(x, TINY, _ALMOST_ONE)
        return onnx.Log(onnx.Div(p, onnx.Sub(1.0, p)))
