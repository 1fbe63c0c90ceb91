"""Fitting a classifier's temperature on validation rows."""

import math

import numpy as np

from nntrain.core.types import Array
from nntrain.layers.softmax import softmax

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
