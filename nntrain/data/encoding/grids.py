"""Grids over a pair of numbers, such as latitude and longitude, whose cells get target means."""

import math

import numpy as np

from nntrain.core.types import Array
from nntrain.layers.base import Graph

MOST_BINS = 256
_SIDES = (0.125, 0.25, 0.5, 1, 2)
"""From coarse to fine, as multiples of the square root of the rows."""


def fit_grids(pair: Array) -> Array:
    """(grids, 2, edges) for the two columns of `pair`."""
    sides = {min(max(round(own * math.sqrt(len(pair))), 2), MOST_BINS) for own in _SIDES}
    return np.array([[quantile_edges(values, side) for values in pair.T] for side in sorted(sides)])


def quantile_edges(values: Array, bins: int) -> Array:
    """The edges between the bins, padded with infinity to the same length for any grid."""
    edges, values = np.full(MOST_BINS - 1, np.inf), values[~np.isnan(values)]
    if len(values):
        found = np.unique(np.quantile(values, np.arange(1, bins) / bins, method="lower"))
        edges[: len(found)] = found
    return edges


def cells_of(pair: Array, edges: Array) -> Array:
    """The number of each row's cell in one grid, or NaN if either value is missing."""
    first, second = (np.searchsorted(edges[axis], pair[:, axis]) for axis in (0, 1))
    return np.where(np.isnan(pair).any(axis=1), np.nan, first * MOST_BINS + second).astype("f4")


def export_cells(pair: str, edges: Array, onnx: Graph) -> str:
    """`cells_of` as ONNX operators, with -1 in place of NaN."""
    passed = onnx.Cast(onnx.Greater(onnx.Unsqueeze(pair, [2]), edges), to=np.float32)
    steps = np.repeat(np.array([MOST_BINS, 1], np.float32), edges.shape[1])
    cells = onnx.MatMul(onnx.Flatten(passed), steps)
    return onnx.Where(onnx.IsNaN(onnx.ReduceSum(pair, [1], keepdims=0)), np.float32(-1), cells)
