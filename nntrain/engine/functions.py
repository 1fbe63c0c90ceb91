"""exp, log and their kin for one number, written so that a loop around them vectorises.

The C library's versions are called one number at a time, which is about ten times slower. These
are right to a few units in the last place of float32. For float64 they call the library.
"""

import math
from typing import Any

import numpy as np

from nntrain.engine.kernels import kernel

real = np.float32


@kernel
def _split_exp(x: Any) -> Any:
    """Return 2^n and exp(r) - 1, where x = n log(2) + r and r is small enough for a series."""
    n = np.rint(x * real(1 / math.log(2)))
    r = x - n * real(math.log(2))
    low = r + r * r * (real(1 / 2) + r * real(1 / 6))
    high = real(1 / 24) + r * real(1 / 120) + r * r * real(1 / 720)
    # Adding 2^23 leaves n + 127 in the last bits, and the shift makes that a float's exponent.
    power = np.int32(real(n + real(2**23 + 127)).view(np.int32) << 23).view(np.float32)
    return power, low + (r * r) * (r * r) * high


@kernel
def exp(x: Any) -> Any:
    if isinstance(x, np.float64):
        return math.exp(x)
    power, rest = _split_exp(x)
    result = real(0) if x < real(-87) else power * rest + power
    return real(np.inf) if x > real(88.3) else result


@kernel
def expm1(x: Any) -> Any:
    if isinstance(x, np.float64):
        return math.expm1(x)
    power, rest = _split_exp(x)
    result = rest if power == real(1) else power * rest + power - real(1)
    result = real(-1) if x < real(-87) else result
    return real(np.inf) if x > real(88.3) else result


@kernel
def tanh(x: Any) -> Any:
    if isinstance(x, np.float64):
        return math.tanh(x)
    x = real(-10) if x < real(-10) else x  # Written so that NaN passes through.
    x = real(10) if x > real(10) else x
    grown = expm1(x + x)
    return grown / (grown + real(2))


@kernel
def _log1p_near_zero(x: Any) -> Any:
    """log(1 + x) = 2 (s + s^3 / 3 + s^5 / 5 + ...), with s = x / (2 + x)."""
    s = x / (real(2) + x)
    z = s * s
    return s * (real(2) + z * (real(2 / 3) + z * (real(2 / 5) + z * real(2 / 7))))


@kernel
def log(x: Any) -> Any:
    if isinstance(x, np.float64):
        return np.log(x)
    # x = 2^n m, with m between the square roots of 1/2 and 2. The constant is the former's bits.
    bits = real(x).view(np.int32)
    n = np.right_shift(np.subtract(bits, np.int32(0x3F3504F3)), np.int32(23))
    m = np.int32(np.subtract(bits, np.left_shift(n, np.int32(23)))).view(np.float32)
    result = real(n) * real(math.log(2)) + _log1p_near_zero(m - real(1))
    result = result if x < real(np.inf) else x
    result = real(-np.inf) if x == 0 else result
    return real(np.nan) if x < 0 else result


@kernel
def log1p(x: Any) -> Any:
    if isinstance(x, np.float64):
        return np.log1p(x)
    near, far = _log1p_near_zero(x), log(real(1) + x)
    return near if abs(x) < real(0.25) else far
