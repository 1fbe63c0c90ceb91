"""What the recipes share."""

from typing import Any

Recipe = dict[str, Any]
"""The sections of a config. Whatever the user writes takes precedence over them."""


def between(low: int, value: float, high: float) -> int:
    return int(max(low, min(value, high)))
