"""Random numbers for dropout that are computed from a key, instead of being stored.

Each step draws one key, and hashes it with each position. Unlike a generator's stream, that
vectorises, and any thread can compute any part of it.
"""

import math
from typing import Any

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.engine.kernels import kernel

KEY_SHAPE = (2,)
"""Room for 64 bits, in a workspace of floats."""


def draw_key(rng: np.random.Generator, key: Array) -> None:
    generator = rng.bit_generator.ctypes
    _draw(generator.next_uint64, generator.state_address, key.view(np.uint64))


class HashingGenerator:
    """Its `random` gives the numbers that a twin compares with its rate."""

    def __init__(self, rng: np.random.Generator) -> None:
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
def prepared(key: Array, start: int, rate: float) -> Any:
    """What `is_kept` needs for the positions from `start` on."""
    word = np.uint32
    return word(word(key[0]) + word(start)), word(key[0] >> np.uint64(32)), word(rate * 2.0**32)


@kernel
def is_kept(position: Any, draws: Any) -> Any:
    offset, salt, threshold = draws
    return _compiled_hash(np.uint32(position), offset, salt) >= threshold
