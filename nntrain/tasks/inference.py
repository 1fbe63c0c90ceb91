"""Guessing the task from a target that holds numbers."""

import numpy as np

from nntrain.core.types import Array
from nntrain.tasks.labels import from_one_hot


def infer_task(values: Array) -> str:
    """Numbers are classes when there are two of them, or when they look like codes."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(levels) <= 2:
        return "classification"
    if np.any(levels != np.round(levels)) or counts.mean() < 3:
        return "regression"
    consecutive = levels[-1] - levels[0] == len(levels) - 1
    if len(levels) > 20:
        even = counts.max() < 2 * counts.min() and counts.min() >= 10
        return "classification" if consecutive and even and levels[0] in (0, 1) else "regression"
    # Codes are arbitrary, so counts that rise to one peak and fall to thin tails mark a scale.
    peak = int(counts.argmax())
    one_peak = np.all(np.diff(counts[: peak + 1]) >= 0) and np.all(np.diff(counts[peak:]) <= 0)
    thin_tails = 10 * max(counts[0], counts[-1]) < counts[peak]
    return "regression" if len(levels) >= 5 and one_peak and thin_tails else "classification"


def infer_array_task(y: Array) -> str:
    """Words and one-hot rows are classes. Any other rows of several numbers are a regression."""
    y = from_one_hot(y)
    if y.ndim > 1:
        return "regression"
    return infer_task(y.astype(float)) if y.dtype.kind in "iuf" else "classification"
