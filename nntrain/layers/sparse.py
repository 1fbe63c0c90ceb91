"""A dense layer for inputs that are nearly all zero, such as the n-grams of a text."""

from dataclasses import replace
from typing import Any

import numpy as np

from nntrain.core.options import option
from nntrain.core.types import Array, Shape
from nntrain.core.wording import spell_shape
from nntrain.layers.base import Graph, Layer, Own, Plan
from nntrain.layers.embedding import MOST_TOKENS
from nntrain.layers.initializers import INIT_HELP, InitName, weights


class SparseDense(Layer):
    """y = the sum over k of v[k] W[i[k]], from the pairs (i[0], v[0], i[1], v[1], ...) to (units,).

    That is u W, for a long vector u with the values v at the indices i. An unused pair has v = 0.
    An index is rounded down, and wraps around past the last row of W.
    """

    inputs: int | None = option(
        None, "The length of u. For n-grams, it comes from the data.", gt=0, le=MOST_TOKENS
    )
    units: int = option(..., "Outputs.", gt=0)
    init: InitName = option("lecun_uniform", INIT_HELP)

    def plan(self, shape: Shape) -> Plan:
        if self.inputs is None:
            raise ValueError("needs inputs: only a table with text can supply them.")
        if len(shape) != 1 or shape[0] % 2:
            raise ValueError(
                f"needs pairs of an index and a value, but gets {spell_shape(shape)}. Put "
                "{type: slice, inputs: ngrams} before it."
            )
        weight = replace(weights((self.inputs, self.units), self.init), is_table=True)
        return Plan((self.units,), {"weight": weight})

    def forward(self, x: Array, y: Array, own: Own) -> None:
        i, v = self.pairs(x)
        y[...] = (v[..., None] * own.weight[i]).sum(axis=1)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """v[k] dy is added to dW[i[k]], and dv[k] = dy . W[i[k]]. Indices have no gradient."""
        i, v = self.pairs(x)
        own.grad.weight[...] = 0
        np.add.at(own.grad.weight, i, v[..., None] * dy[:, None])
        dx[:, 0::2], dx[:, 1::2] = 0, np.vecdot(own.weight[i], dy[:, None])

    def pairs(self, x: Array) -> tuple[Array, Array]:
        return (np.floor(np.nan_to_num(x[:, 0::2])) % self.inputs).astype(int), x[:, 1::2]

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        pairs = onnx.Reshape(x, [0, -1, 2])
        i, v = onnx.Gather(pairs, 0, axis=2), onnx.Unsqueeze(onnx.Gather(pairs, 1, axis=2), [1])
        i = onnx.Mod(onnx.Cast(onnx.Floor(i), to=np.int64), len(own.weight))
        return onnx.Squeeze(onnx.MatMul(v, onnx.Gather(own.weight, i)), [1])

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({"inputs": 5, "units": 3}, (8,))]
