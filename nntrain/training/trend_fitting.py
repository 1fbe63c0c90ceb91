"""Finding the columns along which the target keeps a steady slope, right up to an edge."""

from typing import NamedTuple

import numpy as np

from nntrain.core.types import Array
from nntrain.data.dataset import Dataset, subsample
from nntrain.data.encoding.base import Encoder
from nntrain.data.encoding.columns import ColumnEncoder
from nntrain.model.trends import Trends
from nntrain.tasks.scaling import center_and_scale, standardized

_ROWS, _RANKED_ROWS = 10_000, 2_000
_ALIKE = 0.95  # A rank correlation.
_OUTLYING = 5  # Times the size that 98% of the residuals stay within.
_FEWEST_IN_SUBSET = 15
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


def with_trends(encoder: Encoder, data: Dataset, rows: Array) -> tuple[Encoder, Trends | None]:
    """An encoder that keeps numbers within their range in `rows`, and the trends past it."""
    if not isinstance(encoder, ColumnEncoder):
        return encoder, None
    edges = data.edges(rows)
    return encoder.clipped_to(edges), _fit_trends(encoder, data, rows, edges)


def _fit_trends(encoder: ColumnEncoder, data: Dataset, rows: Array, edges: Array) -> Trends | None:
    """`edges` holds each column's lowest and highest value in `rows`."""
    rows = rows[~np.isnan(data.y[rows]).any(axis=1)]
    lowest = data.y[rows].min(axis=0, initial=np.inf)
    rows = np.random.default_rng(0).permutation(subsample(rows, _ROWS))
    x, y = data.x[rows], data.y[rows]
    numbers = [column for column in encoder.number_columns() if np.ptp(edges[:, column]) > 0]
    most_terms = min(_MOST_TERMS, len(rows) // 3)
    if not 0 < len(numbers) <= most_terms:
        return None
    numbers = _unlike_each_other(numbers, x, y)

    # A linear model takes out what the other columns explain.
    terms = np.array([*x.T[numbers], *_other_terms(encoder, x, most_terms - len(numbers))]).T
    center, scale = center_and_scale(terms)
    terms = np.nan_to_num((terms - center) * scale)
    weights, residuals = _regress(terms, y)
    distance = np.abs(residuals - np.median(residuals, axis=0))
    usual = np.all(distance <= _OUTLYING * np.quantile(distance, 0.98, axis=0), axis=1)
    if not usual.all():
        x, terms = x[usual], terms[usual]
        weights, residuals = _regress(terms, y[usual])

    slopes = np.zeros((2, x.shape[1], y.shape[1]))
    for term, column in enumerate(numbers):
        low, high = edges[:, column]
        present = ~np.isnan(x[:, column])
        rising = (x[present, column] - low) / (high - low)
        own = (residuals + terms[:, [term]] * weights[term])[present]
        for output, values in enumerate(own.T):
            for side, position in enumerate((1 - rising, rising)):
                slope = _edge_slope(position, values)
                if slope and _holds_for_all(slope, position, values, terms[present] > 0):
                    slopes[side, column, output] = (2 * side - 1) * slope / (high - low)
    if not slopes.any():
        return None
    return Trends(
        np.where(slopes.any(axis=2), edges, [[-np.inf], [np.inf]]),
        slopes,
        _REACH * np.nan_to_num(edges[1] - edges[0]),
        np.where(lowest >= 0, 0, -np.inf),
    )


def _unlike_each_other(numbers: list[int], x: Array, y: Array) -> list[int]:
    """Of columns that move together, as x and its square do, keep the one most like the target.

    Their separate slopes would be large, and would cancel only within the training range.
    """
    values = np.nan_to_num(standardized(x[:_RANKED_ROWS, numbers]))
    ranks = standardized(np.array([np.searchsorted(np.sort(own), own) for own in values.T]).T)
    alike = np.abs(ranks.T @ ranks) > _ALIKE * len(ranks)
    kept: list[int] = []
    for index in np.argsort(-np.abs(values.T @ standardized(y[:_RANKED_ROWS])).sum(axis=1)):
        if not alike[index, kept].any():
            kept.append(index)
    return [numbers[index] for index in sorted(kept)]


def _regress(terms: Array, y: Array) -> tuple[Array, Array]:
    """The weights and the residuals of a ridge regression."""
    terms, y = terms - terms.mean(axis=0), y - y.mean(axis=0)
    weights = np.linalg.solve(terms.T @ terms + 0.1 * np.eye(terms.shape[1]), terms.T @ y)
    return weights, y - terms @ weights


def _holds_for_all(slope: float, position: Array, values: Array, marks: Array) -> bool:
    """Whether neither the rows with one of the `marks` nor those without clearly lack the slope."""
    outer = position >= 0.5
    p, v = position[outer] - 0.75, values[outer] - values[outer].mean()
    moments = np.array([np.ones(len(p)), p, v, p * p, p * v, v * v])
    inside = moments @ marks[outer]
    sums = np.hstack([inside, moments.sum(axis=1, keepdims=True) - inside])
    n, sp, sv, spp, spv, svv = sums[:, sums[0] >= _FEWEST_IN_SUBSET]
    pp, pv, vv = spp - sp * sp / n, spv - sp * sv / n, svv - sv * sv / n
    wide = pp > 0.01 * n  # The subset spans most of the outer half.
    own = pv[wide] / pp[wide]
    error = np.sqrt(np.maximum(vv[wide] - own * pv[wide], 0) / (n[wide] - 2) / pp[wide])
    return not np.any(own * np.sign(slope) + _SIGNIFICANCE * error < 0.25 * abs(slope))


def _other_terms(encoder: ColumnEncoder, x: Array, limit: int) -> list[Array]:
    """Waves for the cycles of dates, and indicators for the commonest values of categories."""
    terms: list[Array] = []
    for column, period in zip(encoder.signals[:, 0], encoder.scaling[:, 0], strict=True):
        for harmonic in (1, 2, 3) if period else ():
            angle = 2 * np.pi * harmonic * x[:, column] / period
            terms += [np.sin(angle), np.cos(angle)]
    for column in np.setdiff1d(encoder.lookups[:, 0], encoder.number_columns()):
        if column >= 0 and len(terms) < limit:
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
