"""Standardising columns of numbers, for targets and for inputs."""

import numpy as np

from nntrain.core.types import Array


def center_and_scale(values: Array) -> tuple[Array, Array]:
    """Each column's mean and 1 / standard deviation, ignoring NaN. Constants get a scale of 0."""
    blocks = np.array_split(values, 1 + values.size // 2**16)  # Small float64 temporaries.
    count = np.maximum(sum((block == block).sum(axis=0) for block in blocks), 1)
    mean = sum(np.nansum(block, axis=0, dtype=np.float64) for block in blocks) / count
    squares = (np.fmax(np.square(block - mean), 0) for block in blocks)  # fmax turns NaN to 0.
    deviation = np.sqrt(sum(square.sum(axis=0) for square in squares) / count)
    varies = (np.fmax.reduce(values) > np.fmin.reduce(values)) & (deviation > 1e-30)
    return mean, np.divide(1, deviation, out=np.zeros_like(deviation), where=varies)


def standardized(values: Array) -> Array:
    center, scale = center_and_scale(values.astype(np.float32))
    return np.asarray((values - center) * scale, np.float32)
