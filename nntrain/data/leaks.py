"""Finding a column that alone all but gives away the target."""

from collections.abc import Iterator

import numpy as np

from nntrain.core.types import Array
from nntrain.data.dataset import Dataset
from nntrain.data.encoding.base import thinned
from nntrain.data.reading.tables.schema import TableSchema

_ROWS = 10_000
_SUSPICIOUS = 0.93
_FEWEST_ROWS = 40


def telltale_columns(schema: TableSchema, data: Dataset) -> Iterator[tuple[str, float]]:
    """Columns, with the share of the trivial answer's error that each removes by itself.

    Half the rows make a look-up table from the column to the target, and the other half test it.
    """
    rows = np.random.default_rng(0).permutation(thinned(np.arange(len(data)), _ROWS))
    y = data.y[rows].ravel()
    if len(rows) < _FEWEST_ROWS or (trivial := _error(np.zeros(len(y), int), y)) == 0:
        return
    for index, column in enumerate(schema.used):
        values = data.x[rows, index]
        bins = np.unique(values, return_inverse=True)[1]
        if column.kind != "category" and bins.max() > len(rows) // 10:
            cuts = np.nanquantile(values, np.linspace(0, 1, min(len(rows) // 8, 200))[1:-1])
            bins = np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values))
        if (removed := 1 - _error(bins, y) / trivial) >= _SUSPICIOUS:
            yield column.name, removed


def _error(bins: Array, y: Array) -> float:
    half, size = len(y) // 2, bins.max() + 1
    if y.dtype.kind == "f":
        counts = np.bincount(bins[:half], minlength=size)
        sums = np.bincount(bins[:half], y[:half], size)
        answers = np.where(counts, sums / np.maximum(counts, 1), y[:half].mean())
        return float(np.mean((answers[bins[half:]] - y[half:]) ** 2))
    pairs, counts = np.unique(bins[:half] * (y.max() + 1) + y[:half], return_counts=True)
    answers = np.full(size, np.bincount(y[:half]).argmax())
    seen, classes = np.divmod(pairs[np.argsort(counts, kind="stable")], y.max() + 1)
    answers[seen] = classes  # The commonest comes last, and so stays.
    return float(np.mean(answers[bins[half:]] != y[half:]))
