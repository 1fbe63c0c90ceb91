"""Fitting a classifier's temperature and decision threshold on validation rows."""

import math

import numpy as np

from nntrain.core.types import Array
from nntrain.layers.softmax import softmax
from nntrain.tasks.metrics import threshold_counts

_PRIOR_ROWS = 4.0
"""A prior for a temperature of 1, without which a few easy rows would drive it to 0."""


def fit_temperature(scores: Array, offset: Array, truth: Array, weights: Array) -> float:
    """The logits are scores / temperature + offset.

    Log loss is convex in 1 / temperature, so bisect on its slope.
    """
    true_scores = scores[np.arange(len(truth)), truth]
    low, high = -2.0, 2.0
    for _ in range(14):
        middle = (low + high) / 2
        expected = np.vecdot(softmax(scores * math.exp(middle) + offset), scores)
        slope = math.exp(middle) * np.sum(weights * (expected - true_scores)) + _PRIOR_ROWS * middle
        low, high = (low, middle) if slope > 0 else (middle, high)
    return math.exp(-(low + high) / 2)


def best_threshold(is_positive: Array, probabilities: Array, metric: str) -> float:
    """The probability threshold that maximises `metric`, midway between two observed values."""
    levels, hits, alarms = threshold_counts(is_positive, probabilities)
    positives, negatives = hits[-1], alarms[-1]
    if not positives or not negatives:
        return 0.5
    rejections, errors = negatives - alarms, alarms + positives - hits
    f1 = 2 * hits / (2 * hits + errors)
    score = {
        "f1": f1,
        "macro_f1": f1 + 2 * rejections / (2 * rejections + errors),
        "accuracy": hits + rejections,
        "balanced_accuracy": hits / positives + rejections / negatives,
    }[metric]
    best = int(score.argmax())
    return float((levels[best] + np.append(levels, 0)[best + 1]) / 2)
