"""Guessing the task from a target that holds numbers."""

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.tasks.labels import from_one_hot


def infer_task(values: Array, named_amount: bool = False, named_class: bool = False) -> str:
    """Numbers are classes when there are two of them, or when they look like codes.

    The other arguments say whether the target's name speaks of an amount, or of a class.
    """
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(levels) <= 2:
        return "classification"
    if (
        np.any(levels != np.round(levels))
        or counts.mean() < 3
        or (named_amount and not named_class)
    ):
        return "regression"
    consecutive = levels[-1] - levels[0] == len(levels) - 1
    if len(levels) > 20:
        even = counts.max() < 2 * counts.min() and counts.min() >= 10
        return "classification" if consecutive and even and levels[0] in (0, 1) else "regression"
    dense = levels[0] >= 0 and levels[-1] < 2 * len(levels) + 2
    is_count = dense and not named_class and _falls_away(counts, levels[0] == 0)
    return "regression" if is_count or _is_scale(counts) else "classification"


def _is_scale(counts: Array) -> bool:
    """Codes are arbitrary, so counts that rise to one peak and fall to thin tails mark a scale."""
    thin_tails = 10 * max(counts[0], counts[-1]) < counts.max()
    return bool(len(counts) >= 5 and thin_tails and _has_one_peak(counts, tolerance=0))


def _falls_away(counts: Array, has_zero: bool) -> bool:
    """Small counts thin out towards the top. Zero is set aside, as it often has its own peak."""
    past_zero = counts[1:] if has_zero else counts
    thin_tail = counts[-1] * (10 if len(counts) >= 5 else 50) < counts.max()
    falls = past_zero[-1] < past_zero.max() / 4
    return bool(len(counts) >= 4 and thin_tail and falls and _has_one_peak(past_zero, tolerance=2))


def _has_one_peak(counts: Array, tolerance: float) -> bool:
    """`tolerance` is how far a step may go the wrong way, in standard errors."""
    peak = int(counts.argmax())
    steps = np.diff(counts) / np.sqrt(counts[1:] + counts[:-1])
    return bool(np.all(steps[:peak] >= -tolerance) and np.all(steps[peak:] <= tolerance))


def infer_array_task(y: Array, sample: Shape) -> str:
    """Words and one-hot rows are classes, and so are codes for each step or pixel of a `sample`.
    Other rows of 0 and 1 are labels that may go together, and the rest a regression.
    """
    y = from_one_hot(y)
    numbers = y.dtype.kind in "iuf"
    if y.ndim == 1:
        return infer_task(y.astype(float)) if numbers else "classification"
    if y.dtype.kind == "U":
        return "tagging"
    if y.shape[1:] not in (sample[:-1], (*sample[:-1], 1)):
        return "multilabel" if y.ndim == 2 and np.isin(y[y == y], (0, 1)).all() else "regression"
    values = y[y >= 0].astype(float)
    are_codes = np.all(values == values.round()) and infer_task(values) == "classification"
    # One negative value, such as -100, marks the positions that have no label.
    return "tagging" if are_codes and len(np.unique(y[y < 0])) <= 1 else "regression"
