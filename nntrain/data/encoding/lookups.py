"""What a column tells its encoder: its signals, and how its exact values are looked up."""

from typing import NamedTuple, Protocol

import numpy as np

from nntrain.core.types import Array
from nntrain.data.options import DataOptions


class Lookup(NamedTuple):
    """How a column's exact values are encoded."""

    levels: Array
    """The values, sorted."""
    codes: Array
    """Each training row's position in `levels`, or -1."""
    slots: Array
    """For each level, which of the column's one-hot inputs it sets, or -1."""
    has_means: bool


class Encodable(Protocol):
    """What the encoder asks of each column."""

    @property
    def name(self) -> str: ...

    def periods(self, values: Array) -> list[float]:
        """The period of each signal that the column gives, with 0 for the value itself."""

    def may_look_up(self, options: DataOptions) -> bool:
        """Whether `lookup` is worth asking."""

    def lookup(
        self, values: Array, folds: Array, targets: Array, options: DataOptions
    ) -> Lookup | None:
        """The encoding of the exact `values`, if they get one. `folds` are their inner folds."""


def codes_in(levels: Array, values: Array) -> Array:
    """Each value's position in the sorted `levels`, or -1 if it is not there."""
    codes = np.searchsorted(levels, values)
    return np.where(np.append(levels, np.nan)[codes] == values, codes, -1)
