"""A float32 product that leaves out the zeros of its first factor."""

import numpy as np

from nntrain.core.types import Array
from nntrain.engine import vectors
from nntrain.engine.kernels import Kernel, kernel
from nntrain.engine.primitives import scratch_like
from nntrain.engine.vectors import LANES, load, nonzero_bits, put

WIDTH = 8 * vectors.REGISTER_BYTES // 4  # Eight registers of sums.
PACKED_VALUES = 1 << 18
_DEPTH = 64  # The bits of a mask.
_BAND = 32  # Rows transposed together, so that each cache line is written whole.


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
            _copy(a[top:, first:], values)
            inside = -1 if first + _DEPTH <= k else (1 << (k - first)) - 1
            for row in range(rows):
                masks[strip, row] = inside & nonzero_bits(load(values, row * _DEPTH, _DEPTH))
        for left in range(0, n, WIDTH):
            for strip in range(strips):
                _copy(b[strip * _DEPTH :, left:], panel)
                for row in range(rows):
                    total = load(sums, row * WIDTH, WIDTH) if strip else vectors.zeros(sums, WIDTH)
                    bits, line = masks[strip, row], np.uint64(strip * height + row)
                    while bits:
                        j = vectors.lowest_bit(bits)
                        total += packed[line, j] * load(panel, np.int64(j) * WIDTH, WIDTH)
                        bits &= bits - 1
                    put(sums, row * WIDTH, total)
            _copy(sums, c[top:, left:])


def _copy_corner(source: Array, target: Array) -> None:
    """Copy the top left block that both have room for. At most one of them is column-major."""
    rows, columns = min(len(source), len(target)), min(source.shape[1], target.shape[1])
    from_row, from_column = source.strides[0] // 4, source.strides[1] // 4
    to_row, to_column = target.strides[0] // 4, target.strides[1] // 4
    if rows < LANES or columns < LANES:
        for i in range(rows):
            for j in range(columns):
                target[i, j] = source[i, j]
    elif from_column == to_column == 1:
        for i in range(rows):
            for start in range(0, columns, LANES):
                j = min(start, columns - LANES)  # The last eight overlap those before.
                put(target, i * to_row + j, load(source, i * from_row + j, LANES))
    else:
        if from_column != 1:  # The same copy, with both matrices transposed.
            rows, columns, from_row, to_column = columns, rows, from_column, to_row
        for top in range(0, rows, _BAND):
            for start in range(0, columns, LANES):
                for first in range(top, min(top + _BAND, rows), LANES):
                    i, j = min(first, rows - LANES), min(start, columns - LANES)
                    square = vectors.load8(source, i * from_row + j, from_row, 0, LANES, LANES)
                    turned = vectors.transposed(square)
                    vectors.store(target, j * to_column + i, to_column, LANES, turned)


_copy = Kernel(_copy_corner, "void(float32[:, :], float32[:, :])")
