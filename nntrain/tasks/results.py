"""Rows that a task has scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nntrain.core.types import Array

_BY_ROW = ("truth", "predicted", "losses", "estimates", "confidence")


@dataclass(frozen=True)
class Results:
    """Scored rows as plain data, from which metrics, tables and plots are made.

    Its size does not grow with the number of classes.
    """

    truth: Array
    predicted: Array
    """In the same encoding as `truth`."""
    losses: Array
    """Each row's squared error or log loss."""
    estimates: Array
    """Of very many classes, only the first ones'."""
    confidence: Array
    """The probability of each predicted class. It is NaN for numbers."""
    names: Sequence[str] = ()
    """The names of the classes that `truth` and `predicted` refer to."""
    positive: int | None = None

    def of(self, rows: Array) -> Results:
        return replace(self, **{name: getattr(self, name)[rows] for name in _BY_ROW})

    @staticmethod
    def joined(parts: Sequence[Results]) -> Results:
        if len(parts) == 1:
            return parts[0]
        whole: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _BY_ROW
        }
        return replace(parts[0], **whole, names=max((part.names for part in parts), key=len))
