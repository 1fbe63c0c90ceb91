"""What the recipes share."""

from collections.abc import Callable
from typing import Any, NamedTuple

from nntrain.config import Config
from nntrain.core.types import Array, Engine
from nntrain.model import Model

Recipe = dict[str, Any]
"""The sections of a config. Whatever the user writes takes precedence over them."""


class Trials(NamedTuple):
    """What it takes to try a choice out."""

    train_pilot: Callable[[Config, Array], Model | None]
    """Trains one member on the given training rows. It returns None if training diverges."""
    threads: int | None
    engine: Engine


def between(low: int, value: float, high: float) -> int:
    return int(max(low, min(value, high)))
