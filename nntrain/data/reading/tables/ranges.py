"""Counting the values of later rows that lie outside the range of training."""

import logging
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from nntrain.core.notices import notices
from nntrain.core.wording import counted, quoted
from nntrain.data.dataset import Dataset
from nntrain.data.inputs import InputColumn

_COLUMNS_LISTED = 8
_FAR = 0.25  # In widths of the range.


class Ranges:
    def __init__(self, columns: Sequence[InputColumn]) -> None:
        self.columns = columns
        ranges = [column.training_range or (-np.inf, np.inf) for column in columns]
        self.low, self.high = np.array(ranges).reshape(-1, 2).T.copy()

    def counting(self, chunks: Iterable[Dataset], place: object) -> Iterator[Dataset]:
        """Pass the chunks on, and give a notice after the last."""
        counts, extremes = 0, []
        for chunk in chunks:
            outside = (chunk.x < self.low) | (chunk.x > self.high)
            if np.count_nonzero(outside):
                rows = outside.any(axis=1)
                counts += outside[rows].sum(axis=0)
                extremes += [np.fmin.reduce(chunk.x[rows]), np.fmax.reduce(chunk.x[rows])]
            yield chunk
        if not extremes:
            return
        below, above = self.low - np.fmin.reduce(extremes), np.fmax.reduce(extremes) - self.high
        farthest = np.where(below > above, np.fmin.reduce(extremes), np.fmax.reduce(extremes))
        distance = np.fmax(below, above)
        found = np.flatnonzero(counts)
        widths = distance[found] / np.maximum(self.high[found] - self.low[found], 1e-30)
        order = np.argsort(-widths, kind="stable")
        for index, width in zip(found[order][:_COLUMNS_LISTED], widths[order], strict=False):
            column, count = self.columns[index], int(np.asarray(counts)[index])
            low, high, value = (column.spell(own[index]) for own in (self.low, self.high, farthest))
            notices.log(
                logging.WARNING if width > _FAR else logging.INFO,
                f"{place}: column {quoted(column.name)} has {counted(count, 'row')} "
                f"{'far ' if width > 1 else ''}outside the training range of {low} to {high}, "
                f"such as {value}.",
            )
        if len(found) > _COLUMNS_LISTED:
            notices.info(f"{place}: so do {counted(len(found) - _COLUMNS_LISTED, 'more column')}.")
