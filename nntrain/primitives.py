"""Small kernels that any layer may need."""

import math
from typing import Any

import numpy as np

from nntrain.kernels import Array, kernel


@kernel
def exp(x: Any) -> Any:
    """Unlike the library's, this vectorises. In float32 it is right to a few parts in ten million
    for x from -69 to 88. Below that it is 0, and above it grows no more.
    """
    if isinstance(x, np.float64):
        return math.exp(x)
    real = np.float32
    vanishes = x < real(-69)
    x = real(0) if vanishes else real(88) if x > real(88) else x
    twos = np.rint(real(1 / math.log(2)) * (x if x == x else real(0)))
    rest = x - twos * real(math.log(2))
    series = real(1 / 24) + rest * (real(1 / 120) + rest * real(1 / 720))
    series = real(1 / 2) + rest * (real(1 / 6) + rest * series)
    series = real(1) + rest * (real(1) + rest * series)
    power = np.int32((np.int32(twos) + 127) << 23).view(np.float32)
    return real(0) if vanishes else series * power


@kernel
def clear(values: Array) -> None:
    """For flat arrays, as are `copy`, `add` and `add_to`."""
    for i in range(len(values)):
        values[i] = 0


@kernel
def copy(given: Array, result: Array) -> None:
    for i in range(len(result)):
        result[i] = given[i]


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
