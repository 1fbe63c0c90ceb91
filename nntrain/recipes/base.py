"""What the recipes share."""

from collections.abc import Callable
from typing import Any, NamedTuple

from nntrain.config import Config
from nntrain.core.types import Engine
from nntrain.data.dataset import Dataset
from nntrain.data.splits import Fold
from nntrain.model import Model

Recipe = dict[str, Any]
"""The sections of a config. Whatever the user writes takes precedence over them."""


class Pilot(NamedTuple):
    """A model that was trained to try a choice out, and the rows that it held out."""

    model: Model
    held_out: Dataset
    """With their features made."""


class Pilots(NamedTuple):
    """What it takes to try a choice out."""

    train_pilot: Callable[[Config, Fold, bool], Pilot | None]
    """Trains one member, and returns None if it diverges. If the flag is set, the validation rows
    choose its epoch."""
    threads: int | None
    engine: Engine


def between(low: int, value: float, high: float) -> int:
    return int(max(low, min(value, high)))
