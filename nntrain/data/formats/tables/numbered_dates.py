"""Dates that are written as one number: spreadsheet serials, YYYYMMDD or Unix time."""

from typing import Literal

import numpy as np

from nntrain.core.types import Array

Numbering = Literal["serial", "Y", "YM", "YMD", "YMDh", "YMDhm", "YMDhms", "s", "ms", "us", "ns"]

_DAY = 86_400.0
_SERIAL_OF_1970, _LAST_SERIAL = 25_569, 2_958_465
_DIGITS: dict[Numbering, int] = {"Y": 4, "YM": 6, "YMD": 8, "YMDh": 10, "YMDhm": 12, "YMDhms": 14}
_PER_SECOND: dict[Numbering, float] = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_LATEST_SECOND = 1e10


def numbering_of(numbers: Array) -> Numbering | None:
    """The numbering that most of these numbers suit. Their sizes tell the numberings apart."""
    numbers = numbers[np.abs(numbers) > 0]
    if not len(numbers):
        return None
    size = float(np.median(np.abs(numbers)))
    for numbering, digits in _DIGITS.items():
        in_use = 1800 <= size / 10 ** (digits - 4) < 2200
        if in_use and np.mean(~np.isnan(as_seconds(numbers, numbering))) > 0.5:
            return numbering
    if size < 100_000:
        return "serial"
    return next((name for name, per in _PER_SECOND.items() if size < per * _LATEST_SECOND), None)


def as_seconds(numbers: Array, numbering: Numbering) -> Array:
    """Seconds since 1970, with NaN for a number that is no date."""
    if numbering == "serial":
        seconds = np.round((numbers - _SERIAL_OF_1970) * _DAY)
        return np.where((numbers >= 1) & (numbers <= _LAST_SERIAL), seconds, np.nan)
    if numbering in _PER_SECOND:
        seconds = numbers / _PER_SECOND[numbering]
        return np.where(np.abs(seconds) < 5 * _LATEST_SECOND, seconds, np.nan)
    digits = _DIGITS[numbering]
    valid = (numbers % 1 == 0) & (numbers >= 10 ** (digits - 1)) & (numbers < 10**digits)
    whole = np.where(valid, numbers, 0).astype(np.int64) * 10 ** (14 - digits)
    whole += {4: 101_000_000, 6: 1_000_000}.get(digits, 0)  # January, and its first day.
    month, day, hour, minute, second = (whole // 10**place % 100 for place in (8, 6, 4, 2, 0))
    months = ((whole // 10**10 - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    valid &= (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    valid &= (hour < 24) & (minute < 60) & (second < 60)
    return np.where(valid, days.astype(float) * _DAY + hour * 3600 + minute * 60 + second, np.nan)
