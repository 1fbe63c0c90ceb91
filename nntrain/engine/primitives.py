"""Small kernels that many twins need."""

import math

import numpy as np

from nntrain.core.types import TINY, Array
from nntrain.engine import functions
from nntrain.engine.kernels import CACHE_LINE, kernel


@kernel
def scratch_like(given: Array, rows: int, columns: int) -> Array:
    """An empty matrix that starts on a cache line. Numba's own may start in the middle of one."""
    room = np.empty(rows * columns + CACHE_LINE // given.itemsize, given.dtype)
    start = -np.int64(room.ctypes.data) % CACHE_LINE // given.itemsize
    return room[start : start + rows * columns].reshape(rows, columns)


@kernel
def clear(values: Array) -> None:
    """This takes flat arrays, and so do `copy`, `repeat`, `add`, `times` and `add_to`."""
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
def times(a: Array, b: Array, result: Array) -> None:
    for i in range(len(result)):
        result[i] = a[i] * b[i]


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


@kernel
def add_bias(y: Array, bias: Array, relu: bool) -> None:
    floor = y.dtype.type(0 if relu else -np.inf)
    for row in range(y.shape[0]):
        for unit in range(y.shape[1]):
            z = y[row, unit] + bias[unit]
            y[row, unit] = floor if z < floor else z  # Written so that NaN passes through.


@kernel
def relu_and_bias_gradient(y: Array, dy: Array, dz: Array, dbias: Array) -> None:
    """For y = relu(z): write z's gradient into `dz`, and add its rows to `dbias`."""
    zero = y.dtype.type(0)
    for row in range(y.shape[0]):
        for unit in range(y.shape[1]):
            upstream = dy[row, unit]
            passed = upstream if y[row, unit] > 0 else zero
            dz[row, unit] = passed
            dbias[unit] += passed


@kernel
def subtract_row_max(x: Array, y: Array) -> None:
    for row in range(len(x)):
        top = x[row, 0]
        for k in range(x.shape[1]):
            top = max(top, x[row, k])
        for k in range(x.shape[1]):
            y[row, k] = x[row, k] - top


@kernel
def exp_of_logits(values: Array) -> None:
    """Replace each value with its exponential. They are flat, as only a long loop vectorises."""
    real = values.dtype.type
    for i in range(len(values)):
        values[i] = real(0) if values[i] < real(math.log(TINY)) else functions.exp(values[i])


@kernel
def move_columns(part: Array, whole: Array, left: int, inward: bool) -> None:
    """Copy between `part` and its columns of `whole`."""
    for row in range(len(part)):
        columns = whole[row, left : left + part.shape[1]]
        if inward:
            copy(part[row], columns)
        else:
            copy(columns, part[row])
