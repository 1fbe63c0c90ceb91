"""Layers that only rearrange or select."""

import math
from typing import Any

import numpy as np

from nntrain.core.options import option
from nntrain.core.types import Array, Shape
from nntrain.core.wording import spell_shape
from nntrain.layers.base import Graph, Layer, Own, Plan


class Flatten(Layer):
    """The same values in one row: from (a, b, ...) to (a b ...,)."""

    def plan(self, shape: Shape) -> Plan:
        return Plan((math.prod(shape),))

    def forward(self, x: Array, y: Array, own: Own) -> None:
        y[...] = x.reshape(y.shape)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        dx[...] = dy.reshape(dx.shape)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Reshape(x, [-1, *own.output_shape])


class Reshape(Flatten):
    """The same values, in the same order, in another shape."""

    shape: tuple[int, ...] = option(
        ..., "One sample's new shape. One size may be -1: what is left.", min_length=1, max_length=8
    )

    def plan(self, shape: Shape) -> Plan:
        size = math.prod(shape)
        if self.shape.count(-1) > 1 or any(side < 1 and side != -1 for side in self.shape):
            raise ValueError(f"needs positive sizes and at most one -1, not {list(self.shape)}.")
        rest = size // abs(math.prod(self.shape))
        result = tuple(rest if side == -1 else side for side in self.shape)
        if math.prod(result) != size:
            raise ValueError(
                f"cannot arrange {size} values as {spell_shape(self.shape)}. "
                f"Give sizes whose product is {size}."
            )
        return Plan(result)

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({"shape": [2, -1]}, (3, 4))]


class Slice(Layer):
    """y = x[start:stop], along a sample's first axis: some inputs, or some steps."""

    start: int | None = option(None, "The first to keep. A negative number counts from the end.")
    stop: int | None = option(None, "One past the last to keep.")
    inputs: str | None = option(
        None,
        "In place of those, a group of a table's inputs: columns, encodings, ngrams, or the name "
        "of an image column.",
    )

    def plan(self, shape: Shape) -> Plan:
        if self.inputs is not None and self.start is None and self.stop is None:
            raise ValueError("names inputs, which only a table has. Give start or stop instead.")
        start, stop, _ = slice(self.start, self.stop).indices(shape[0])
        if stop <= start:
            raise ValueError(f"keeps none of {spell_shape(shape)}. Change start or stop.")
        return Plan((stop - start, *shape[1:]), facts={"kept": slice(start, stop)})

    def output_lengths(self, lengths: Array, plan: Plan, shape: Shape) -> Array:
        kept = plan.facts["kept"]
        return np.asarray(np.maximum(np.minimum(lengths, kept.stop) - kept.start, 1))

    def forward(self, x: Array, y: Array, own: Own) -> None:
        y[...] = x[:, own.kept]

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dx = dy where x was kept, and 0 elsewhere."""
        dx[...] = 0
        dx[:, own.kept] = dy

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Slice(x, [own.kept.start], [own.kept.stop], [1])

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({"start": -4}, (7,)), ({"start": 1, "stop": 3}, (5, 2))]
