"""Finding the few columns of numbers that say something, among very many that do not."""

import math

import numpy as np

from nntrain.core.types import Array
from nntrain.tasks.scaling import standardized

_FALSE_SHARE, _FEWEST_COLUMNS = 0.2, 5


def informative_columns(x: Array, targets: Array) -> Array:
    """Those whose correlation with a target passes Benjamini and Hochberg's test.

    `targets` are standardised. About a fifth of the columns that pass are there by chance.
    """
    correlations = np.abs(np.nan_to_num(standardized(x)).T @ targets).max(axis=1) / len(x)
    # Fisher's transform makes a correlation of noise normal.
    z = np.arctanh(np.minimum(correlations, 0.999999)) * math.sqrt(max(len(x) - 3, 1))
    order = np.argsort(-z, kind="stable")
    chances = np.array([math.erfc(own / math.sqrt(2)) for own in z[order]]) * targets.shape[1]
    passing = np.flatnonzero(chances <= _FALSE_SHARE * np.arange(1, len(z) + 1) / len(z))
    return order[: max(passing.max(initial=0) + 1, _FEWEST_COLUMNS)]
