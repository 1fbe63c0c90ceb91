"""A float32 product that leaves out the zeros of its first factor."""

import numpy as np

from nntrain.core.types import Array
from nntrain.engine import vectors
from nntrain.engine.kernels import kernel
from nntrain.engine.primitives import scratch_like
from nntrain.engine.products.panels import copy_corner
from nntrain.engine.vectors import load, nonzero_bits, put

WIDTH = 8 * vectors.REGISTER_BYTES // 4  # Eight registers of sums.
PACKED_VALUES = 1 << 18
_DEPTH = 64  # The bits of a mask.


@kernel
def skipping_zeros(a: Array, b: Array, c: Array) -> None:
    """c[row] = sum(a[row, j] b[j]) over the j where a is not zero.

    a is copied in strips of 64 columns, with a mask of bits for each row. b is taken in panels
    that fit the nearest cache, while a stretch of c's row stays in registers.
    """
    (m, k), n = a.shape, b.shape[1]
    blocks = -(-m * k // PACKED_VALUES)
    height, strips = -(-m // blocks), -(-k // _DEPTH)
    packed = scratch_like(c, strips * height, _DEPTH)
    masks = np.empty((strips, height), np.int64)
    panel, sums = scratch_like(c, _DEPTH, WIDTH), scratch_like(c, height, WIDTH)
    for j in range(_DEPTH):  # What a narrow panel leaves unused must not be subnormal, and slow.
        put(panel, j * WIDTH, vectors.zeros(panel, WIDTH))
    for top in range(0, m, height):
        rows = min(height, m - top)
        for strip in range(strips):
            values, first = packed[strip * height : (strip + 1) * height], strip * _DEPTH
            copy_corner(a[top:, first:], values[:, :_DEPTH])
            inside = -1 if first + _DEPTH <= k else (1 << (k - first)) - 1
            for row in range(rows):
                masks[strip, row] = inside & nonzero_bits(load(values, row * _DEPTH, _DEPTH))
        for left in range(0, n, WIDTH):
            for strip in range(strips):
                copy_corner(b[strip * _DEPTH :, left:], panel[:, :WIDTH])
                for row in range(rows):
                    total = load(sums, row * WIDTH, WIDTH) if strip else vectors.zeros(sums, WIDTH)
                    bits, line = masks[strip, row], np.uint64(strip * height + row)
                    while bits:
                        j = vectors.lowest_bit(bits)
                        total += packed[line, j] * load(panel, np.int64(j) * WIDTH, WIDTH)
                        bits &= bits - 1
                    put(sums, row * WIDTH, total)
            copy_corner(sums[:, :WIDTH], c[top:, left:])
