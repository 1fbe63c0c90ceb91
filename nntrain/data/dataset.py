"""Rows as they are read, before any split or encoding."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nntrain.core.types import Array

_FITTED_TARGETS = 1 << 24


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
    contents: Mapping[str, Array] = field(default_factory=dict)
    """By the input's name: each row's text, tags or image file, as an array of strings. For these,
    a table's `x` holds only a hash."""

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: Array | slice) -> Dataset:
        """The inputs and targets of some rows."""
        contents = {name: own[rows] for name, own in self.contents.items()}
        return Dataset(self.x[rows], self.y[rows] if len(self.y) else self.y, contents=contents)

    @staticmethod
    def joined(parts: Sequence[Dataset]) -> Dataset:
        """The inputs and targets of all the parts."""
        if len(parts) == 1:
            return parts[0]
        x, y = np.concatenate([part.x for part in parts]), np.concatenate([p.y for p in parts])
        contents = {
            name: np.concatenate([part.contents[name] for part in parts])
            for name in parts[0].contents
        }
        return Dataset(x, y, contents=contents)

    @property
    def for_batches(self) -> Dataset:
        """The samples that training batches draw from."""
        return self

    def batch_order(self, order: Array, rng: np.random.Generator) -> Array:
        """The rows of `for_batches` that stand for one epoch's `order` of these rows."""
        return order

    def rows_to_fit(self, rows: Array) -> Array:
        """Enough of these rows to find their targets' means and shares: all, if they are small."""
        if self.y[0].size == 1:
            return rows
        return subsample(rows, max(1, _FITTED_TARGETS // self.y[0].size))

    def targets_to_fit(self, rows: Array) -> Array:
        return np.asarray(self.y[self.rows_to_fit(rows)])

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


@dataclass(frozen=True, kw_only=True)
class Text(Dataset):
    """Each row is a window of the tokens, and no two overlap. `y` is `x` one token later."""

    tokens: Array
    is_copy: Array | None = None
    """Which windows repeat earlier text."""

    @staticmethod
    def of(tokens: Array, context: int, is_copy: Array | None = None) -> Text:
        end = (len(tokens) - 1) // context * context
        x, y = (tokens[start : end + start].reshape(-1, context) for start in (0, 1))
        return Text(x, y, tokens=tokens, is_copy=is_copy)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling would copy each view of the tokens."""
        return Text.of, (self.tokens, self.x.shape[1], self.is_copy)

    @cached_property
    def for_batches(self) -> Dataset:
        """A window starts at every token. They are views, and take no memory."""
        context = self.x.shape[1]
        x, y = (sliding_window_view(own, context) for own in (self.tokens[:-1], self.tokens[1:]))
        return Dataset(x, y)

    def batch_order(self, order: Array, rng: np.random.Generator) -> Array:
        """Each epoch cuts the text at other places. No window moves past the last training one."""
        starts = order.astype(np.intp) * self.x.shape[1]
        return np.asarray(np.minimum(starts + rng.integers(self.x.shape[1]), starts.max()))


def subsample(rows: Array, limit: int) -> Array:
    """A fixed random choice of at most `limit` of the rows."""
    if len(rows) <= limit:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, limit, replace=False))
