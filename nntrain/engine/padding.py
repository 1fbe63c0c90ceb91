"""Kernels for sequences that end in padding. All take (samples, steps, values)."""

import numpy as np

from nntrain.core.types import Array
from nntrain.engine.kernels import kernel


@kernel
def real_length(sample: Array, padding: float) -> int:
    """As `layers.steps.real_lengths`, but for one sample, and 0 if it is all padding."""
    for step in range(len(sample), 0, -1):
        for value in sample[step - 1]:
            if value == value and value != padding:
                return step
    return 0


@kernel
def find_lengths(x: Array, padding: float, tables: Array, lengths: Array) -> None:
    for n in range(len(x)):
        length = max(real_length(x[n], padding), 1)
        for place in range(len(tables)):
            lengths[place, n] = tables[place, length]


@kernel
def clear_padding(x: Array, lengths: Array) -> None:
    for n in range(len(x)):
        x[n, lengths[n] :] = 0


@kernel
def copy_padding(x: Array, rows: Array, out: Array) -> None:
    """Put the NaN that ends each of x[rows] into `out`."""
    for position in range(len(rows)):
        out[position, max(real_length(x[rows[position]], np.nan), 1) :] = np.nan
