"""Rows as they are read, before any split or encoding."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nntrain.core.types import Array


@dataclass(frozen=True)
class Dataset:
    x: Array
    """Arrays as they are stored. A table has a float64 for each cell: a number (NaN for a gap),
    seconds since 1970, or a category's code (-1 for an unseen one)."""
    y: Array
    """The targets, as the task encodes them. It is empty when no target was asked for."""
    weights: Array | None = None
    split_key: Array | None = None
    """Each row's time or group."""
    groups: Array | None = None
    """Rows with the same index here stay in one fold: they are copies, or share a subject."""
    inner_folds: Array | None = None
    """For training rows: a row's target means are made from the rows of the other inner folds."""
    kept: Mapping[str, Any] = field(default_factory=dict)
    """Columns to copy to the predictions."""
    labels: Sequence[str] = ()
    """Some of the labels as the source spells them, for messages."""

    def __len__(self) -> int:
        return len(self.x)

    def weights_of(self, rows: Array) -> Array:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    def edges(self, rows: Array) -> Array:
        """Each column's lowest and highest value in these rows, or NaN if it has none."""
        blocks = (self.x[some] for some in np.array_split(rows, 1 + len(rows) // 8192))
        each = np.array([(np.fmin.reduce(x), np.fmax.reduce(x)) for x in blocks], float)
        return np.array([np.fmin.reduce(each[:, 0]), np.fmax.reduce(each[:, 1])])

    def fingerprint(self) -> int:
        """A checksum of the values, which does not depend on how the file spells them."""
        total = 0
        for array in (self.x, self.y, self.weights, self.split_key):
            if array is not None:
                total = zlib.crc32(np.ascontiguousarray(array).reshape(-1).data, total)
        return total


def subsample(rows: Array, limit: int) -> Array:
    """A fixed random choice of at most `limit` of the rows."""
    if len(rows) <= limit:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, limit, replace=False))
