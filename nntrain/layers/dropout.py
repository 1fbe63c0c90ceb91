"""Dropout."""

from typing import Any

from nntrain.core.options import option
from nntrain.core.types import Array, Shape
from nntrain.layers.base import Graph, Layer, Own, Plan


class Dropout(Layer):
    """In training, y = 0 with probability rate, else x / (1 - rate); in inference, y = x."""

    rate: float = option(0.5, "The share of elements to drop.", ge=0, lt=1)

    def plan(self, shape: Shape) -> Plan:
        return Plan(shape, scratch={"mask": shape})

    def forward(self, x: Array, y: Array, own: Own) -> None:
        if own.training:
            kept = own.rng.random(x.shape) >= self.rate
            own.mask[...] = kept / (1 - self.rate)
        else:
            own.mask[...] = 1
        y[...] = x * own.mask

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dx is dy under the same mask and scale."""
        dx[...] = dy * own.mask

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return x

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({"rate": 0.3}, (7,)), ({}, (4, 6, 3))]
