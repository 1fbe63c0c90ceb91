"""Fitting the ramps that encode numbers and dates. `ColumnEncoder` describes them."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from nntrain.core.types import Array
from nntrain.data.options import DataOptions
from nntrain.tasks.scaling import center_and_scale

FAR = 1e6
_ROBUST_LIMIT = 3
"""With robust scaling or bins, a number is cut off at this many interquartile ranges."""
_BINS_HEIGHT = 1.5
_GAP_FLAG = (0, 0, 0, 0, 1)


def fit_ramps(
    periods: Sequence[Sequence[float]], sample: Array, options: DataOptions
) -> tuple[Array, Array, Array]:
    """The encoder's signals, scaling and ramps. `periods` lists each column's signals."""
    numbers = [index for index, own in enumerate(periods) if own]
    shared = None
    if options.numbers == "shared" and numbers:
        shared = center_and_scale(sample[:, numbers].reshape(-1, 1))
    signals, scaling, ramps = [], [], []
    for index in numbers:
        values = sample[:, index].copy()
        for period in periods[index]:
            signal, method = (values % period, "bins") if period else (values, options.numbers)
            center, scale, new = _signal_ramps(signal, method, options.bins, shared)
            ramps += new
            if not period and np.isnan(values).any() and method not in ("shared", "raw"):
                ramps.append(_GAP_FLAG)
            signals.append((index, len(ramps)))
            scaling.append((period, center, scale))
    return (
        np.array(signals, np.int64).reshape(-1, 2),
        np.array(scaling, np.float64).reshape(-1, 3),
        np.array(ramps, np.float32).reshape(-1, 5).T.copy(),
    )


def _signal_ramps(
    signal: Array, method: str | None, bins: int, shared: tuple[Array, Array] | None
) -> tuple[float, float, list[tuple[float, ...]]]:
    line: tuple[float, ...] = (0, 1, -FAR, FAR, 0)
    if method == "raw":
        return 0, 1, [(0, 1, -np.inf, np.inf, 0)]
    (center,), (scale,) = shared or center_and_scale(signal[:, None])
    if method not in ("robust", "bins") or not scale:
        return center, scale, [line]
    values = signal[~np.isnan(signal)]
    low, center, high = np.quantile(values, [0.25, 0.5, 0.75])
    scale = 1 / (high - low) if high > low else scale
    ramps: list[tuple[float, ...]] = [(0, 1, -_ROBUST_LIMIT, _ROBUST_LIMIT, 0)]
    if method == "robust":
        return center, scale, ramps
    z = ((values - center) * scale).astype(np.float32)
    edges, counts = np.unique(z, return_counts=True)
    if len(edges) > bins + 1:
        edges = _even_edges(edges, counts, bins)
    if len(edges) > 2:
        # Many bins together weigh as much as few, so that they do not drown the other inputs.
        height = _BINS_HEIGHT / math.sqrt(len(edges) - 1)
        for start, stop in pairwise(edges.tolist()):
            # Each bin is centred on its mean, so that 0 is neutral for a gap.
            mean = float(np.clip((z - start) / (stop - start), 0, 1).mean())
            limits = -mean * height, (1 - mean) * height
            ramps.append((start + mean * (stop - start), height / (stop - start), *limits, 0))
    return center, scale, ramps


def _even_edges(levels: Array, counts: Array, bins: int) -> Array:
    """Quantiles with each value's weight capped at one bin, so that a common value wastes none."""
    weights = counts.astype(float)
    for _ in range(8):
        weights = np.minimum(weights, weights.sum() / bins)
    middles = np.cumsum(weights) - weights / 2
    chosen = np.interp(
        np.linspace(middles[0], middles[-1], bins + 1), middles, np.arange(len(levels))
    )
    return np.unique(levels[np.round(chosen).astype(int)])
