"""A learned vector for each token."""

import math
from typing import Any

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.options import option
from nntrain.core.types import Array, Shape
from nntrain.layers.base import Graph, Layer, Own, Param, Plan


class Embedding(Layer):
    """y = W[x], from whole numbers of any shape to that shape with an axis of units added.

    It must be the first layer, and its input is left unscaled.
    """

    tokens: int = option(..., "How many there are: inputs run from 0 to one less.", gt=0, le=2**24)
    units: int = option(..., "The length of each token's vector.", gt=0)

    def plan(self, shape: Shape) -> Plan:
        def draw(rng: "np.random.Generator", shape: Shape) -> Array:
            return rng.normal(0, 1 / math.sqrt(self.units), shape)

        return Plan(
            (*shape, self.units), {"weight": Param((self.tokens, self.units), draw, decay=True)}
        )

    def index_limit(self) -> int:
        return self.tokens

    def forward(self, x: Array, y: Array, own: Own) -> None:
        valid = (x >= 0) & (x < self.tokens) & (x == np.floor(x))
        if not valid.all():
            raise TokenError(x[~valid][0], self.tokens)
        y[...] = own.weight[x.astype(int)]

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dW[k] = the sum of dy wherever x = k. Whole numbers have no gradient, so dx = 0."""
        own.grad.weight[...] = 0
        np.add.at(own.grad.weight, x.astype(int), dy)
        dx[...] = 0

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        # Gather would count a negative index from the end, but it refuses one past the end.
        valid = onnx.And(onnx.GreaterOrEqual(x, 0.0), onnx.Equal(x, onnx.Floor(x)))
        index = onnx.Where(valid, x, float(self.tokens))
        return onnx.Gather(own.weight, onnx.Cast(index, to=np.int64))

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({"tokens": 6, "units": 3}, (4,))]


class TokenError(InputError):
    """Its arguments are a value that is no token, and how many tokens there are."""

    def __str__(self) -> str:
        found, tokens = self.args
        return (
            f"embedding takes whole numbers from 0 to {tokens - 1}, but gets {found:g}. Make it "
            "the first layer, and raise tokens or mend the data."
        )
