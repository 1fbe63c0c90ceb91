"""A learned vector for each token."""

import math
from typing import Any

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.options import option
from nntrain.core.types import Array, Shape
from nntrain.engine.kernels import kernel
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
        wrong = ~((x >= 0) & (x < self.tokens) & (x == np.floor(x)))
        if wrong.any():
            raise InputError(
                f"embedding takes whole numbers from 0 to {self.tokens - 1}, but gets "
                f"{x[wrong][0]:g}. Make it the first layer, and raise tokens or mend the data."
            )
        own.indices = x.astype(np.intp)
        own.weight.take(own.indices, axis=0, out=y, mode="clip")

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dW[k] = sum(dy) where x = k. Whole numbers have no gradient, so dx = 0."""
        own.grad.weight.fill(0)
        _add_rows(own.indices.ravel(), dy.reshape(-1, self.units), own.grad.weight)
        dx.fill(0)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Gather(own.weight, onnx.Cast(x, to=np.int64))

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({"tokens": 6, "units": 3}, (4,))]


@kernel
def _add_rows(indices: Array, rows: Array, totals: Array) -> None:
    for position, index in enumerate(indices):
        for unit in range(rows.shape[1]):
            totals[index, unit] += rows[position, unit]
