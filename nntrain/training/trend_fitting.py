"""Finding the columns along which the target keeps a steady slope, right up to an edge."""

from typing import NamedTuple

import numpy as np

from nntrain.core.types import Array
from nntrain.data.dataset import Dataset, subsample
from nntrain.data.encoding.base import Encoder
from nntrain.data.encoding.columns import ColumnEncoder
from nntrain.data.encoding.ramps import BINNED_LIMIT, FAR
from nntrain.data.options import DataOptions
from nntrain.engine.threads import single_threaded_blas
from nntrain.model.trends import Trends
from nntrain.tasks.scaling import center_and_scale

_ROWS = 10_000
_MOST_TERMS = 300
_MOST_LEVELS = 60
_BINS = 16
_SIGNIFICANCE = 5  # In standard errors.
_REACH = 10  # In widths of the training range.


class _Line(NamedTuple):
    slope: float
    intercept: float
    error: float
    """The slope's standard error."""
    scatter: float
    """The variance of a row, as it appears from the bins' distances to the line."""


def with_trends(
    encoder: Encoder, data: Dataset, rows: Array, options: DataOptions
) -> tuple[Encoder, Trends | None]:
    """An encoder that keeps numbers within their range in `rows`, and the trends past it."""
    if not isinstance(encoder, ColumnEncoder) or options.numbers in ("raw", "shared"):
        return encoder, None
    edges, limit = data.edges(rows), BINNED_LIMIT if options.numbers == "bins" else FAR
    return encoder.clipped_to(edges, limit), _fit_trends(encoder, data, rows, edges)


def _fit_trends(encoder: ColumnEncoder, data: Dataset, rows: Array, edges: Array) -> Trends | None:
    """`edges` holds each column's lowest and highest value in `rows`."""
    lowest = data.y[rows].min(axis=0)
    rows = subsample(rows, _ROWS)
    x, y = data.x[rows], data.y[rows]
    numbers = [column for column in encoder.number_columns() if np.ptp(edges[:, column]) > 0]
    most_terms = min(_MOST_TERMS, len(rows) // 3)
    if not 0 < len(numbers) <= most_terms:
        return None

    # A linear model takes out what the other columns explain.
    terms = np.array([*x.T[numbers], *_other_terms(encoder, x, most_terms - len(numbers))]).T
    center, scale = center_and_scale(terms)
    terms, y = np.nan_to_num((terms - center) * scale), y - y.mean(axis=0)
    with single_threaded_blas():
        weights = np.linalg.solve(terms.T @ terms + 0.1 * np.eye(len(scale)), terms.T @ y)
        residuals = y - terms @ weights

    slopes = np.zeros((2, x.shape[1], y.shape[1]))
    for term, column in enumerate(numbers):
        low, high = edges[:, column]
        present = ~np.isnan(x[:, column])
        position = (x[present, column] - low) / (high - low)
        own = (residuals + terms[:, [term]] * weights[term])[present]
        for output, values in enumerate(own.T):
            slopes[0, column, output] = -_edge_slope(1 - position, values) / (high - low)
            slopes[1, column, output] = _edge_slope(position, values) / (high - low)
    if not slopes.any():
        return None
    return Trends(
        np.where(slopes.any(axis=2), edges, [[-np.inf], [np.inf]]),
        slopes,
        _REACH * np.nan_to_num(edges[1] - edges[0]),
        np.where(lowest >= 0, 0, -np.inf),
    )


def _other_terms(encoder: ColumnEncoder, x: Array, limit: int) -> list[Array]:
    """Waves for the cycles of dates, and indicators for the commonest values of categories."""
    terms: list[Array] = []
    for column, period in zip(encoder.signals[:, 0], encoder.scaling[:, 0], strict=True):
        for harmonic in (1, 2, 3) if period else ():
            angle = 2 * np.pi * harmonic * x[:, column] / period
            terms += [np.sin(angle), np.cos(angle)]
    for column in np.setdiff1d(encoder.lookups[:, 0], encoder.number_columns()):
        if len(terms) < limit:
            levels, counts = np.unique(x[:, column], return_counts=True)
            terms += [x[:, column] == level for level in levels[np.argsort(-counts)[:_MOST_LEVELS]]]
    return terms[:limit]


def _edge_slope(position: Array, values: Array) -> float:
    """The slope at which `values` go on past position 1, or 0 if they show no steady one.

    Lines are fitted to the means of bins, so that waves and drifts count as noise.
    """
    bins = np.minimum((position * _BINS).astype(int), _BINS - 1)
    counts = np.bincount(bins, minlength=_BINS)
    filled = counts > 0
    if filled.sum() < 3 or not filled[-_BINS // 4 :].any():
        return 0
    at, means = (np.bincount(bins, v, _BINS) / np.maximum(counts, 1) for v in (position, values))
    across, up = position - at[bins], values - means[bins]
    up -= across * np.sum(across * up) / max(np.sum(across**2), 1e-12)
    noise = np.sum(up**2) / max(len(values) - filled.sum() - 1, 1)
    at, means, counts = at[filled], means[filled], counts[filled]

    def line_through(part: slice) -> _Line:
        return _fit_line(at[part], means[part], counts[part], noise)

    # The outer half of the range decides. If it is too noisy, the whole may, where the two agree.
    start = min(int(np.searchsorted(at, 0.5)), len(at) - 2)
    line = line_through(slice(start, None))
    if len(at) - start < 4 or abs(line.slope) <= _SIGNIFICANCE * line.error:
        half, start, line = line, 0, line_through(slice(None))
        agree = abs(half.slope - line.slope) <= max(2 * half.error, 0.2 * abs(line.slope))
        if not agree or abs(line.slope) <= _SIGNIFICANCE * line.error:
            return 0

    # If the last bin falls clearly short of the line through the others, the trend levels off.
    inner = line_through(slice(start, -1))
    shortfall = (inner.intercept + inner.slope * at[-1] - means[-1]) * np.sign(line.slope)
    if shortfall > 2.5 * np.sqrt(inner.scatter / counts[-1] + (inner.error / 4) ** 2):
        last = (means[-1] - means[-2]) / (at[-1] - at[-2])
        return float(line.slope * np.clip(last / line.slope, 0, 1))
    return line.slope


def _fit_line(at: Array, means: Array, counts: Array, noise: float) -> _Line:
    center, level = counts @ at / counts.sum(), counts @ means / counts.sum()
    spread = counts @ (at - center) ** 2
    slope = counts @ ((at - center) * (means - level)) / spread
    misses = counts @ (means - level - slope * (at - center)) ** 2
    scatter = max(noise, misses / max(len(at) - 2, 1))
    return _Line(slope, level - slope * center, np.sqrt(scatter / spread), scatter)
