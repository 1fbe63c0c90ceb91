"""Target encoding, cross-fitted so that no row's input is made from its own target."""

import numpy as np

from nntrain.core.types import Array

INNER_FOLDS = 5
_PRIOR_ROWS, _COUNT_SCALE = 5, 4
_SIGNIFICANCE = 3  # In standard errors.


def target_means(codes: Array, folds: Array, targets: Array, values: int) -> Array:
    """Each value's mean targets, shrunk towards 0, and its log count.

    `folds` holds each row's inner fold. The result has an entry without each, and one with all.
    """
    cell = (folds.astype(np.int64) * values + codes)[codes >= 0]
    terms = [*targets[codes >= 0].T, None]
    sums = np.stack([np.bincount(cell, term, INNER_FOLDS * values) for term in terms], axis=-1)
    by_fold = sums.reshape(INNER_FOLDS, values, -1).astype(np.float64)
    total = by_fold.sum(axis=0, keepdims=True)
    kept = np.concatenate([total - by_fold, total])
    counts = kept[..., -1:]
    counts_in_all = (
        counts * np.append([INNER_FOLDS / (INNER_FOLDS - 1)] * INNER_FOLDS, 1)[:, None, None]
    )
    means = 2 * kept[..., :-1] / (counts + _PRIOR_ROWS)
    log_counts = np.log1p(counts_in_all) / _COUNT_SCALE
    return np.concatenate([means, log_counts], axis=-1).astype(np.float32)


def rows_behind(means: Array) -> float:
    """How many rows `target_means` made these from."""
    return float(np.expm1(_COUNT_SCALE * means[-1, :, -1]).sum())


def exact_values_matter(codes: Array, folds: Array, targets: Array, bins: int) -> bool:
    """Whether rows with the very same number agree more than their neighbours do.

    They do where an amount marks a product or a place. `codes` follow the numbers' order.
    """
    codes, folds, targets = (array[codes >= 0] for array in (codes, folds, targets))
    counts = np.bincount(codes)
    neighbourhood = ((np.cumsum(counts) - counts) * bins // len(codes))[codes]
    sizes = np.maximum(np.bincount(neighbourhood), 1)
    local = np.stack([np.bincount(neighbourhood, target) / sizes for target in targets.T], axis=1)
    rest = targets - local[neighbourhood]
    guess = target_means(codes, folds, rest, len(counts))[folds, codes, :-1]
    agreement = np.vecdot(guess, rest)
    return bool(agreement.sum() > _SIGNIFICANCE * np.linalg.norm(agreement))
