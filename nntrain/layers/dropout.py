"""Dropout, with a mask that is computed from a key instead of being stored."""

from typing import Any

import numpy as np

from nntrain.core.options import option
from nntrain.core.types import Array, Shape
from nntrain.engine import primitives
from nntrain.engine.kernels import kernel
from nntrain.engine.tape import kernels_only
from nntrain.layers.base import Graph, Layer, Own, Plan


class Dropout(Layer):
    """In training, y = 0 with probability rate, else x / (1 - rate); in inference, y = x."""

    rate: float = option(0.5, "The share of elements to drop.", ge=0, lt=1)

    def plan(self, shape: Shape) -> Plan:
        return Plan(shape, workspace={"key": (2,)})  # Room for 64 bits.

    @kernels_only
    def forward(self, x: Array, y: Array, own: Own) -> None:
        if own.training:
            generator = own.rng.bit_generator.ctypes
            _draw(generator.next_uint64, generator.state_address, own.key.view(np.uint64))
        self._apply(x, y, own)

    @kernels_only
    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dx is dy under the same mask and scale."""
        self._apply(dy, dx, own)

    def _apply(self, given: Array, result: Array, own: Own) -> None:
        if not own.training:
            own.team.elementwise(primitives.copy, (given, result))
            return
        given, result, key = given.ravel(), result.ravel(), own.key.view(np.uint64)
        own.team.split(
            len(given), lambda _, part: _drop(given[part], result[part], part.start, key, self.rate)
        )

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return x

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({"rate": 0.3}, (7,)), ({}, (5, 4, 3))]


@kernel
def _draw(next_bits: Any, state: Any, key: Array) -> None:
    key[0] = next_bits(state) >> np.uint64(1)


@kernel
def _drop(given: Array, result: Array, start: int, key: Array, rate: float) -> None:
    """Hash each position with the key. Unlike a generator's stream, that vectorises."""
    word = np.uint32
    offset, salt = word(word(key[0]) + word(start)), word(key[0] >> np.uint64(32))
    threshold = word(rate * 2.0**32)
    scale, zero = given.dtype.type(1 / (1 - rate)), given.dtype.type(0)
    for i in range(len(given)):
        # NumPy's functions keep to 32 bits, where Numba's operators would widen to 64.
        bits = np.multiply(np.add(word(i), offset), word(0x9E3779B1))
        bits = np.multiply(word(bits ^ (bits >> word(16)) ^ salt), word(0x85EBCA6B))
        bits = np.multiply(word(bits ^ (bits >> word(13))), word(0xC2B2AE35))
        result[i] = given[i] * (scale if bits >= threshold else zero)
