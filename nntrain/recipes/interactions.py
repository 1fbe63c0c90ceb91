"""Finding pairs of numbers that predict the target at a fine scale, as coordinates do.

A network learns such detail slowly, so the cells of a grid over the pair get target means.
"""

import math
from itertools import combinations

import numpy as np

from nntrain.core.types import Array
from nntrain.data.dataset import subsample
from nntrain.data.encoding.grids import MOST_BINS, quantile_edges
from nntrain.data.encoding.target_means import target_means
from nntrain.data.training_data import TrainingData
from nntrain.engine.threads import single_threaded_blas

_FEWEST_ROWS, _MOST_ROWS = 1_000, 20_000
_FEWEST_VALUES, _MOST_NUMBERS, _MOST_COLUMNS, _MOST_PAIRS = 20, 12, 100, 2
_BINS, _COARSE_SIDE = 32, 8
_LEAST_GAIN = 0.05
"""The share of the squared error that a fine grid must remove, beyond a coarse one's."""
_SIGNIFICANCE = 8
"""In standard errors. It is so high that choosing among many pairs flatters no score."""


@single_threaded_blas()
def interacting_pairs(data: TrainingData) -> list[list[str]]:
    schema, names = data.schema, data.schema.feature_names()
    if data.distinct_rows < _FEWEST_ROWS or len(names) > _MOST_COLUMNS:
        return []
    rows = subsample(np.arange(len(data.train)), _MOST_ROWS)
    assert data.train.inner_folds is not None
    x, folds = data.train.x[rows], data.train.inner_folds[rows]
    groups = rows if data.train.groups is None else data.train.groups[rows]
    if schema.used:
        x = x[:, [at for at, own in enumerate(schema.used) if own.name in names]]
    kinds = [own.kind for own in schema.used if own.name in names] or ["number"] * len(names)
    counts = [
        len(np.unique(own)) * (kind == "number") for own, kind in zip(x.T, kinds, strict=True)
    ]
    varied = np.argsort(np.negative(counts), kind="stable")[:_MOST_NUMBERS]
    numbers = sorted(int(at) for at in varied if counts[at] > _FEWEST_VALUES)
    if len(numbers) < 2:
        return []
    residuals = _additive_residuals(x, schema.target.mean_columns(data.train.y[rows]))
    sides = _COARSE_SIDE, round(math.sqrt(len(rows)) / 1.5)
    bins = {at: [_bins(x[:, at], side) for side in sides] for at in numbers}
    left = list(combinations(numbers, 2))
    chosen: list[tuple[int, int]] = []
    while left and len(chosen) < _MOST_PAIRS:
        tried = {(a, b): _gain(bins[a], bins[b], folds, groups, residuals) for a, b in left}
        left = sorted((own for own in left if tried[own][0]), key=lambda own: -tried[own][0])
        if left:
            chosen.append(left.pop(0))
            residuals = tried[chosen[-1]][1]
    return [[names[a], names[b]] for a, b in chosen]


def _bins(values: Array, count: int) -> Array:
    """Missing values have the last bin to themselves."""
    bins = np.searchsorted(quantile_edges(values, count), values)
    return np.minimum(bins, count)


def _additive_residuals(x: Array, targets: Array) -> Array:
    """What is left of the targets by an additive model of the columns, fitted by backfitting."""
    residuals, codes = np.array(targets, float), []
    for values in x.T:
        levels, own = np.unique(values, return_inverse=True)
        codes.append(own if len(levels) <= MOST_BINS else _bins(values, _BINS))
    for own in 3 * codes:
        sums = np.column_stack([np.bincount(own, target) for target in residuals.T])
        residuals -= (sums / (np.bincount(own)[:, None] + 1))[own]
    return residuals


def _gain(
    first: list[Array], second: list[Array], folds: Array, groups: Array, residuals: Array
) -> tuple[float, Array]:
    """The last grid's gain, or 0 if that is too small, and what the grids leave of `residuals`."""
    total = np.sum(residuals**2)
    for a, b in zip(first, second, strict=True):
        cells = a * (b.max() + 1) + b
        # Target means are doubled, to suit a network's inputs.
        guess = target_means(cells, folds, residuals, cells.max() + 1)[folds, cells, :-1] / 2
        agreement, residuals = np.vecdot(guess, residuals), residuals - guess
    # Rows of one subject are not independent evidence.
    if agreement.sum() <= _SIGNIFICANCE * np.linalg.norm(np.bincount(groups, agreement)):
        return 0, residuals
    gain = agreement.sum() ** 2 / np.sum(guess**2) / total
    return gain if gain >= _LEAST_GAIN else 0, residuals
