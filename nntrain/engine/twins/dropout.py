"""Dropout, with a mask that is computed from a key instead of being stored."""

import math
from typing import Any

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.engine import primitives
from nntrain.engine.kernels import kernel
from nntrain.engine.twins.base import Space, TeamOwn, Twin


class DropoutTwin(Twin):
    """Each step draws one key, and hashes it with each position. Unlike a generator's stream, that
    vectorises, and any thread can compute any part of it.
    """

    space = Space(workspace={"key": (2,)})  # Room for 64 bits.

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        if own.training:
            generator = own.rng.bit_generator.ctypes
            _draw(generator.next_uint64, generator.state_address, own.key.view(np.uint64))
        self._apply(x, y, own)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        self._apply(dy, dx, own)

    def _apply(self, given: Array, result: Array, own: TeamOwn) -> None:
        if not own.training:
            own.team.elementwise(primitives.copy, (given, result))
            return
        given, result = given.ravel(), result.ravel()
        key, rate = own.key.view(np.uint64), self.layer.rate
        own.team.split(
            len(given), lambda _, part: _drop(given[part], result[part], part.start, key, rate)
        )

    def same_draws(self, rng: "np.random.Generator") -> Any:
        return _HashingGenerator(rng)


class _HashingGenerator:
    """Its `random` gives the numbers that the twin compares with its rate."""

    def __init__(self, rng: "np.random.Generator") -> None:
        self.rng = rng

    def __getattr__(self, name: str) -> Any:
        return getattr(self.rng, name)

    def random(self, shape: Shape) -> Array:
        salt, offset = divmod(self.rng.bit_generator.random_raw() >> 1, 2**32)
        positions = np.arange(math.prod(shape), dtype=np.uint32).reshape(shape)
        return np.asarray(_hash(positions, np.uint32(offset), np.uint32(salt)) / 2**32)


@kernel
def _draw(next_bits: Any, state: Any, key: Array) -> None:
    key[0] = next_bits(state) >> np.uint64(1)


def _hash(position: Any, offset: Any, salt: Any) -> Any:
    # NumPy's functions keep to 32 bits, where Numba's operators would widen to 64.
    word = np.uint32
    bits = np.multiply(np.add(position, offset), word(0x9E3779B1))
    bits = np.multiply(word(bits ^ (bits >> word(16)) ^ salt), word(0x85EBCA6B))
    return np.multiply(word(bits ^ (bits >> word(13))), word(0xC2B2AE35))


_compiled_hash = kernel(_hash)


@kernel
def _drop(given: Array, result: Array, start: int, key: Array, rate: float) -> None:
    word = np.uint32
    offset, salt = word(word(key[0]) + word(start)), word(key[0] >> np.uint64(32))
    threshold = word(rate * 2.0**32)
    scale, zero = given.dtype.type(1 / (1 - rate)), given.dtype.type(0)
    for i in range(len(given)):
        kept = _compiled_hash(word(i), offset, salt) >= threshold
        result[i] = given[i] * (scale if kept else zero)
