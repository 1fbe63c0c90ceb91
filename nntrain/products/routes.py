"""Two ways to multiply matrices: NumPy's BLAS, or a loop over the values that are not zero.

A relu zeroes half to three quarters of its outputs, and as much of its gradient, so most products
in a network have a factor that is mostly zeros.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from nntrain.kernels import Array, Kernel, kernel
from nntrain.lanes import (
    LANES,
    load,
    load8,
    lowest_bit,
    nonzero_bits,
    put,
    store,
    transposed,
    zeros,
)

_DEPTH = 64  # The bits of a mask.
_WIDTH = 128 if "+avx512f" in get_host_cpu_features() else 64  # Eight registers of sums.
_PACKED_VALUES = 1 << 18
_SAMPLES = 8
_ROW_MAJOR, _PLAIN, _TRANSPOSED = 101, 111, 112


def _call_sgemm(_: Any, address: Any, sizes: Any, matrices: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, given: Any) -> None:
        flip_a, flip_b, *mnk = (builder.extract_value(given[1], i) for i in range(5))
        a, lda, b, ldb, c, ldc = (builder.extract_value(given[2], i) for i in range(6))
        modes = (builder.trunc(i, ir.IntType(32)) for i in (a.type(_ROW_MAJOR), flip_a, flip_b))
        values = [*modes, *mnk, ir.FloatType()(1), a, lda, b, ldb, ir.FloatType()(0), c, ldc]
        function = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(given[0], function.as_pointer()), values)

    integers = types.UniTuple(types.int64, 5), types.UniTuple(types.int64, 6)
    return types.void(types.int64, *integers), lower


_sgemm = intrinsic(_call_sgemm)


def _multiply(sgemm: int, a: Array, b: Array, c: Array) -> None:
    (m, k), n = a.shape, b.shape[1]
    (by_a, columns), (by_b, rows) = _cost(a, m, k, n), _cost(b, n, k, m)
    if min(by_a, by_b) >= 1:
        _by_blas(sgemm, a, b, c)
    elif by_a <= by_b:
        _skipping_zeros(a, b, c, columns)
        _by_blas(sgemm, a, b[:, columns:], c[:, columns:])
    else:
        _skipping_zeros(b.T, a.T, c.T, rows)
        _by_blas(sgemm, a[rows:], b, c[rows:])


@kernel
def _by_blas(sgemm: int, a: Array, b: Array, c: Array) -> None:
    (m, k), n = a.shape, b.shape[1]
    flip_a = a.strides[1] != 4 or a.strides[0] < 4 * k
    flip_b = b.strides[1] != 4 or b.strides[0] < 4 * n
    sizes = _TRANSPOSED if flip_a else _PLAIN, _TRANSPOSED if flip_b else _PLAIN, m, n, k
    lda, ldb, ldc = a.strides[int(flip_a)] // 4, b.strides[int(flip_b)] // 4, c.strides[0] // 4
    if m and n:
        _sgemm(sgemm, sizes, (a.ctypes.data, lda, b.ctypes.data, ldb, c.ctypes.data, ldc))


@kernel
def _cost(factor: Array, rows: int, depth: int, columns: int) -> tuple[float, int]:
    """The time that skipping this factor's zeros would take, as a share of BLAS's; and how many of
    the columns to take that way, as a narrow last panel costs as much as a whole one.
    """
    panels = (columns + _WIDTH * 2 // 3) // _WIDTH
    taken = min(columns, panels * _WIDTH)
    padding = panels * _WIDTH / columns
    fixed = 0.2 * padding + 4 / rows + 6 / columns + 4 / depth + (1 - taken / columns)
    if fixed > 0.8 or depth > _PACKED_VALUES // 64:
        return 1.0, 0
    found, across = 0, min(factor.shape[1], 32)
    for sample in range(_SAMPLES):
        row = sample * len(factor) // _SAMPLES
        first = (sample * 3 % _SAMPLES) * (factor.shape[1] - across) // (_SAMPLES - 1)
        for column in range(first, first + across):
            found += factor[row, column] != 0
    return fixed + 1.05 * padding * found / (_SAMPLES * across), taken


@kernel
def _skipping_zeros(a: Array, b: Array, c: Array, n: int) -> None:
    """In the first n columns, c[row] = sum(a[row, j] b[j]) over the j where a is not zero.

    b is taken in panels that fit the nearest cache, and a stretch of c's row stays in registers.
    """
    m, k = a.shape
    strips = -(-k // _DEPTH)
    most = -(-m // -(-m * k // _PACKED_VALUES))
    packed = np.empty((strips * most, _DEPTH), np.float32)
    masks = np.empty(strips * most, np.int64)
    scratch = np.zeros((_DEPTH + most, _WIDTH), np.float32)  # A panel, then the sums.
    for top in range(0, m, most):
        rows = min(most, m - top)
        for strip in range(strips):
            first, depth = strip * most, min(_DEPTH, k - strip * _DEPTH)
            _copy(a, top, strip * _DEPTH, packed, first, 0, rows, depth)
            for row in range(first, first + rows):
                bits = nonzero_bits(load(packed, row * _DEPTH, _DEPTH))
                masks[row] = bits if depth == _DEPTH else bits & ((1 << depth) - 1)
        for left in range(0, n, _WIDTH):
            width = min(_WIDTH, n - left)
            for strip in range(strips):
                first, depth = strip * most, min(_DEPTH, k - strip * _DEPTH)
                _copy(b, strip * _DEPTH, left, scratch, 0, 0, depth, width)
                for row in range(rows):
                    at, bits = (_DEPTH + row) * _WIDTH, masks[first + row]
                    total = load(scratch, at, _WIDTH) if strip else zeros(scratch, _WIDTH)
                    while bits:
                        j = lowest_bit(bits)
                        total += packed[first + row, j] * load(
                            scratch, np.int64(j) * _WIDTH, _WIDTH
                        )
                        bits &= bits - 1
                    put(scratch, at, total)
            _copy(scratch, _DEPTH, 0, c, top, left, rows, width)


def _copy_block(
    source: Array,
    top: int,
    left: int,
    target: Array,
    down: int,
    right: int,
    rows: int,
    columns: int,
) -> None:
    """From (top, left) to (down, right). Each matrix may lie by rows or by columns."""
    from_row, from_column = source.strides[0] // 4, source.strides[1] // 4
    to_row, to_column = target.strides[0] // 4, target.strides[1] // 4
    at, to = top * from_row + left * from_column, down * to_row + right * to_column
    if rows < LANES or columns < LANES:
        for i in range(rows):
            for j in range(columns):
                target[down + i, right + j] = source[top + i, left + j]
    elif from_column == to_column == 1:
        for i in range(rows):
            for start in range(0, columns, LANES):
                j = min(start, columns - LANES)  # The last eight overlap those before.
                put(target, to + i * to_row + j, load(source, at + i * from_row + j, LANES))
    else:
        if from_column != 1:
            rows, columns, from_row, to_column = columns, rows, from_column, to_row
        for first in range(0, rows, LANES):
            for start in range(0, columns, LANES):
                i, j = min(first, rows - LANES), min(start, columns - LANES)
                square = load8(source, at + i * from_row + j, from_row, 0, LANES, LANES)
                store(target, to + j * to_column + i, to_column, LANES, transposed(square))


_MATRIX = "float32[:, :]"
_copy = Kernel(_copy_block, f"void({_MATRIX}, int64, int64, {_MATRIX}{', int64' * 4})")
multiply = Kernel(_multiply, f"void(int64, {_MATRIX}, {_MATRIX}, {_MATRIX})")
