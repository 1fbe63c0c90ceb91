"""The sum at the heart of a convolution, with its inputs read where they lie.

BLAS would need each window copied into a row first, and copies both factors again. For the thin
matrices of a convolution, that takes about as long as the arithmetic.
"""

import functools
from typing import Any

import numpy as np

from nntrain.core.types import Array
from nntrain.engine.kernels import Kernel, kernel, variant
from nntrain.engine.primitives import scratch_like
from nntrain.engine.vectors import load, load6, put, store, widest, zeros

_ROWS = 6  # Of c, whose sums are kept in registers.
_DEPTH = 256  # The rows of b that are kept in the nearest cache.


def product(a: Array, places: tuple[Array, ...], b: Array, c: Array, add: bool = False) -> None:
    """c[p, i] = sum(a[planes[p] + rows[i] + columns[k]] b[p, k]) over k; with `add`, c += that.

    `places` are the planes, rows and columns, as uint64. Rows of b and c are contiguous.
    """
    width = widest(c.shape[2], c.itemsize, registers=2)
    _kernel(a.dtype.name, width)(a.ravel(), *places, b, c, add)


@functools.cache
def _kernel(real: str, width: int) -> Kernel:
    def by_panels(
        a: Array, planes: Array, rows: Array, columns: Array, b: Array, c: Array, add: bool
    ) -> None:
        n, c_plane, c_row = c.shape[2], c.strides[0] // c.itemsize, c.strides[1] // c.itemsize
        b_plane, b_row = b.strides[0] // b.itemsize, b.strides[1] // b.itemsize
        panel, narrow = scratch_like(a, _DEPTH, width), scratch_like(a, _ROWS, width)
        if n < width:  # What is left unused must not be subnormal, and slow.
            panel[:] = 0
        for p in range(len(planes)):
            for first in range(0, len(columns), _DEPTH):
                depth, adds = min(_DEPTH, len(columns) - first), add or first > 0
                for start in range(0, n, width):
                    left = max(0, min(start, n - width))  # The last panel overlaps the one before.
                    corner, step = panel[0], width  # Loads go on from here, past its end.
                    if n % width == 0 and depth * b_row <= panel.size:
                        # No panels overlap, and b fits the cache as it lies: it needs no copy.
                        corner, step = b[p, first, left:], b_row
                    elif n < width:
                        _copy_columns(b[p, first : first + depth], panel, False)
                    else:
                        for k in range(depth):
                            line = load(b, p * b_plane + (first + k) * b_row + left, width)
                            put(panel, k * width, line)
                    if adds and left < start:  # The overlap has been added already.
                        panel[:depth, : start - left] = 0
                    for top in range(0, len(rows), _ROWS):
                        height, to = min(_ROWS, len(rows) - top), p * c_plane + top * c_row + left
                        s0 = s1 = s2 = s3 = s4 = s5 = zeros(a, width)
                        if adds and n >= width:
                            s0, s1, s2, s3, s4, s5 = load6(c, to, c_row, 0, height, width)
                        r0, r1, r2, r3, r4, r5 = _six_from(rows, top, planes[p])
                        for k in range(depth):
                            line, at = load(corner, k * step, width), columns[np.uint64(first + k)]
                            s0 += a[r0 + at] * line
                            s1 += a[r1 + at] * line
                            s2 += a[r2 + at] * line
                            s3 += a[r3 + at] * line
                            s4 += a[r4 + at] * line
                            s5 += a[r5 + at] * line
                        if n < width:
                            store(narrow, 0, width, _ROWS, (s0, s1, s2, s3, s4, s5))
                            _copy_columns(narrow, c[p, top:], adds)
                        else:
                            store(c, to, c_row, height, (s0, s1, s2, s3, s4, s5))

    indices, matrices = "uint64[::1], " * 3, f"{real}[:, :, :], " * 2
    return variant(by_panels, str(width), f"void({real}[::1], {indices}{matrices}boolean)")


@kernel
def _copy_columns(source: Array, target: Array, add: bool) -> None:
    """Copy the top left block that both have room for. This suits only narrow matrices."""
    for i in range(min(len(source), len(target))):
        for j in range(min(source.shape[1], target.shape[1])):
            target[i, j] = source[i, j] + (target[i, j] if add else 0)


@kernel
def _six_from(rows: Array, top: int, offset: int) -> Any:
    """Six rows' offsets from `top` on. The last is repeated if fewer remain."""
    last = len(rows) - 1
    return (
        offset + rows[top],
        offset + rows[min(top + 1, last)],
        offset + rows[min(top + 2, last)],
        offset + rows[min(top + 3, last)],
        offset + rows[min(top + 4, last)],
        offset + rows[min(top + 5, last)],
    )
