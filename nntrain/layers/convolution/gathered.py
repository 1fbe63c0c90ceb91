"""The sum at the heart of a convolution, with its inputs read where they lie.

BLAS would need each window copied into a row first, and copies both factors again. For the thin
matrices of a convolution, that takes about as long as the arithmetic.
"""

import functools
from typing import Any

import numpy as np

from nntrain.kernels import Array, Kernel, kernel
from nntrain.lanes import load, put, row_loader, store, zeros

_ROWS, _WIDTH = 6, 16  # The sums that are kept in registers.
_DEPTH = 256  # The rows of b that are kept in the nearest cache.
_load_sums = row_loader(_ROWS, _WIDTH)


def product(a: Array, places: tuple[Array, ...], b: Array, c: Array, add: bool = False) -> None:
    """c[p, i] = sum(a[planes[p] + rows[i] + columns[k]] b[p, k]) over k, or with `add`, +=.

    `places` are the planes, rows and columns, as uint64. Rows of b and c are contiguous.
    """
    _kernel(a.dtype.name)(a.ravel(), *places, b, c, add)


@functools.cache
def _kernel(real: str) -> Any:
    return Kernel(_product, f"void({real}[::1], {'uint64[::1], ' * 3}{f'{real}[:, :, :], ' * 2}b1)")


def _product(
    a: Array, planes: Array, rows: Array, columns: Array, b: Array, c: Array, add: bool
) -> None:
    b_plane, b_row = b.strides[0] // b.itemsize, b.strides[1] // b.itemsize
    c_plane, c_row = c.strides[0] // c.itemsize, c.strides[1] // c.itemsize
    panel, edge = np.zeros((_DEPTH, _WIDTH), a.dtype), np.empty((_ROWS, _WIDTH), a.dtype)
    for p in range(len(planes)):
        for first in range(0, len(columns), _DEPTH):
            depth, adds = min(_DEPTH, len(columns) - first), add or first > 0
            for left in range(0, c.shape[2], _WIDTH):
                width = min(_WIDTH, c.shape[2] - left)
                for k in range(depth):
                    if width == _WIDTH:
                        line = load(b, p * b_plane + (first + k) * b_row + left, _WIDTH)
                        put(panel, k * _WIDTH, line)
                    else:
                        for j in range(width):
                            panel[k, j] = b[p, first + k, left + j]
                for top in range(0, len(rows), _ROWS):
                    height, to = min(_ROWS, len(rows) - top), p * c_plane + top * c_row + left
                    s0 = s1 = s2 = s3 = s4 = s5 = zeros(a, _WIDTH)
                    if adds and width == _WIDTH:
                        s0, s1, s2, s3, s4, s5 = _load_sums(c, to, c_row, 0, height)
                    r0, r1, r2, r3, r4, r5 = _six_from(rows, top, planes[p])
                    for k in range(depth):
                        line, at = load(panel, k * _WIDTH, _WIDTH), columns[np.uint64(first + k)]
                        s0 += a[r0 + at] * line
                        s1 += a[r1 + at] * line
                        s2 += a[r2 + at] * line
                        s3 += a[r3 + at] * line
                        s4 += a[r4 + at] * line
                        s5 += a[r5 + at] * line
                    sums = s0, s1, s2, s3, s4, s5
                    if width == _WIDTH:
                        store(c, to, c_row, height, sums)
                        continue
                    store(edge, 0, _WIDTH, _ROWS, sums)
                    for i in range(height):
                        for j in range(width):
                            before = c[p, top + i, left + j] if adds else 0
                            c[p, top + i, left + j] = before + edge[i, j]


@kernel
def _six_from(rows: Array, top: int, offset: int) -> Any:
    """Past the end, the last row stands in."""
    last = len(rows) - 1
    return (
        offset + rows[top],
        offset + rows[min(top + 1, last)],
        offset + rows[min(top + 2, last)],
        offset + rows[min(top + 3, last)],
        offset + rows[min(top + 4, last)],
        offset + rows[min(top + 5, last)],
    )
