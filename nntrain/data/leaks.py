"""Finding target leakage: a column that alone predicts the target almost perfectly."""

from collections.abc import Iterator

import numpy as np

from nntrain.data.dataset import Dataset, subsample
from nntrain.data.reading.schema import Schema

_ROWS = 10_000
_SUSPICIOUS = 0.93
_FEWEST_ROWS = 40


def leaking_columns(schema: Schema, data: Dataset) -> Iterator[tuple[str, float]]:
    """Yield each such column, with the share of the baseline's error that it removes.

    Half the rows make a look-up table from the column to the target, and the other half test it.
    """
    if not schema.used or len(data) < _FEWEST_ROWS:
        return
    rows = np.random.default_rng(0).permutation(subsample(np.arange(len(data)), _ROWS))
    task, y = schema.target, data.y[rows]
    if (baseline := task.lookup_error(np.zeros(len(y), int), y)) == 0:
        return
    for index, column in enumerate(schema.used):
        values = data.x[rows, index]
        bins = np.unique(values, return_inverse=True)[1]
        if column.continuous and bins.max() > len(rows) // 10:
            cuts = np.nanquantile(values, np.linspace(0, 1, min(len(rows) // 8, 200))[1:-1])
            bins = np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values))
        if (removed := 1 - task.lookup_error(bins, y) / baseline) >= _SUSPICIOUS:
            yield column.name, removed
