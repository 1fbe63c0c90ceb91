"""Small kernels that any layer may need."""

import math
from typing import Any

import numpy as np

from nntrain.core.types import Array
from nntrain.engine.kernels import CACHE_LINE, kernel


@kernel
def exp(x: Any) -> Any:
    """For x from -87 to 88 only. Unlike the library's, it vectorises in float32, where it is right
    to about the rounding of x: exp(x) = 2^n exp(r), with a series for the small rest r.
    """
    if isinstance(x, np.float64):
        return math.exp(x)
    real = np.float32
    n = np.rint(x * real(1 / math.log(2)))
    r = x - n * real(math.log(2))
    low = real(1) + r + r * r * (real(1 / 2) + r * real(1 / 6))
    high = real(1 / 24) + r * real(1 / 120) + r * r * real(1 / 720)
    # Adding 2^23 leaves n + 127 in the last bits, and the shift makes that a float's exponent.
    power = np.int32(real(n + real(2**23 + 127)).view(np.int32) << 23).view(np.float32)
    return (low + (r * r) * (r * r) * high) * power


@kernel
def scratch_like(given: Array, rows: int, columns: int) -> Array:
    """An empty matrix that starts on a cache line. Numba's own may start in the middle of one."""
    room = np.empty(rows * columns + CACHE_LINE // given.itemsize, given.dtype)
    start = -np.int64(room.ctypes.data) % CACHE_LINE // given.itemsize
    return room[start : start + rows * columns].reshape(rows, columns)


@kernel
def clear(values: Array) -> None:
    """For flat arrays, as are `copy`, `repeat`, `add` and `add_to`."""
    for i in range(len(values)):
        values[i] = 0


@kernel
def copy(given: Array, result: Array) -> None:
    for i in range(len(result)):
        result[i] = given[i]


@kernel
def repeat(given: Array, result: Array) -> None:
    """Fill `result` with copies of `given`, which makes the loops that use them long."""
    for start in range(0, len(result), len(given)):
        copy(given, result[start : start + len(given)])


@kernel
def add(a: Array, b: Array, result: Array) -> None:
    for i in range(len(result)):
        result[i] = a[i] + b[i]


@kernel
def add_to(given: Array, total: Array) -> None:
    for i in range(len(total)):
        total[i] += given[i]


@kernel
def add_rows(rows: Array, total: Array) -> None:
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            total[column] += rows[row, column]


@kernel
def sum_rows(rows: Array, total: Array) -> None:
    clear(total)
    add_rows(rows, total)
