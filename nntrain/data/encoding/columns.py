"""Encoding columns: numbers and dates as ramps, categories as one-hot and target means."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.data.dataset import Dataset
from nntrain.data.encoding.base import Encoder, thinned
from nntrain.data.encoding.ramps import fit_ramps
from nntrain.data.encoding.target_means import (
    INNER_FOLDS,
    exact_values_matter,
    target_columns,
    target_means,
)
from nntrain.data.options import DataOptions
from nntrain.data.reading.tables.schema import Column
from nntrain.engine.kernels import kernel
from nntrain.engine.tape import kernels_only

_FITTING_ROWS = 50_000
_COUNTED_ROWS = 1_000_000
_NUMBER_LEVELS = 4096


@dataclass(frozen=True)
class ColumnEncoder(Encoder):
    """The inputs are all ramps, then one-hot inputs and target means, looked up by value.

    A signal is z = (v - center) scale, where v is a column's value or, for a date's cycles, its
    remainder by a period. A ramp is clip((z - start) slope, low, high), or `gap` if v is missing.
    That one formula gives a scaled number, a bin of a piecewise-linear encoding, or a gap's flag.
    """

    kind = "columns"
    signals: Array
    """For each signal: its column, and where its ramps end."""
    scaling: Array
    """For each signal: period (0 for none), center, scale."""
    ramps: Array
    """Five rows: start, slope, low, high, gap."""
    lookups: Array
    """For each column whose exact values count: the column, its first entry in `levels` and their
    number, its first entry in `means`, and the input at which its means go (-1 for none)."""
    levels: Array
    """Each such column's values in training, sorted. Any other value leaves its inputs at 0."""
    slots: Array
    """For each level: the input that it sets to 1, or -1."""
    means: Array
    """(inner folds + 1, values, statistics). A row that the encoder was fitted on reads means
    from which its own inner fold is left out, so no input is made from the row's own target."""
    width: Array

    @staticmethod
    def fit(
        columns: Sequence[Column], data: Dataset, rows: Array, options: DataOptions
    ) -> "ColumnEncoder":
        signals, scaling, ramps = fit_ramps(columns, data.x[thinned(rows, _FITTING_ROWS)], options)
        width = ramps.shape[1]
        rows = thinned(rows, _COUNTED_ROWS)
        targets = target_columns(data.y[rows])
        lookups: list[tuple[int, ...]] = []
        levels, slots = [np.empty(0, np.float32)], [np.empty(0, np.int64)]
        means = [np.empty((INNER_FOLDS + 1, 0, targets.shape[1] + 1), np.float32)]
        for index, column in enumerate(columns):
            is_category = column.kind == "category"
            if not is_category and not (options.number_means and column.kind == "number"):
                continue
            values = data.x[rows, index].astype(np.float32)
            values[(values < 0) & is_category] = np.nan
            own, counts = np.unique(values[~np.isnan(values)], return_counts=True)
            if not is_category:
                if len(own) <= options.bins + 1 or counts.max() == 1:
                    continue  # The bins tell its values apart already, or none repeats.
                own = own[np.sort(np.argsort(-counts, kind="stable")[:_NUMBER_LEVELS])]
            codes = _codes(values, own)
            if not is_category and not exact_values_matter(codes, rows, targets, options.bins):
                continue
            slot = width + _one_hot_slots(counts, options) if is_category else np.full(len(own), -1)
            width = max(width, int(slot.max(initial=-1)) + 1)
            has_means = len(own) > options.one_hot or not is_category
            entry = index, sum(map(len, levels)), len(own), sum(part.shape[1] for part in means)
            lookups.append((*entry, width if has_means else -1))
            levels.append(own)
            slots.append(slot)
            if has_means:
                means.append(target_means(codes, rows, targets, len(own)))
                width += means[-1].shape[2]
        return ColumnEncoder(
            signals,
            scaling,
            ramps,
            np.array(lookups, np.int64).reshape(-1, 5),
            np.concatenate(levels),
            np.concatenate(slots),
            np.concatenate(means, axis=1),
            np.array([max(width, 1)]),
        )

    @property
    def shape(self) -> Shape:
        return (int(self.width[0]),)

    @kernels_only
    def fill(self, x: Array, rows: Array, out: Array, fitted_rows: bool = False) -> None:
        _fill_ramps(x, rows, self.signals, self.scaling, self.ramps, out)
        if len(self.lookups):
            _fill_lookups(
                x, rows, self.lookups, self.levels, self.slots, self.means, fitted_rows, out
            )

    def fits(self, sample: Shape) -> bool:
        (sources, ends), (columns, firsts, values, first_means, at) = (
            self.signals.T,
            self.lookups.T,
        )
        (width,), (_, mean_rows, statistics) = self.shape, self.means.shape
        indices = (self.signals, self.lookups, self.slots)
        return bool(
            all(array.dtype == np.int64 for array in indices)
            and self.scaling.shape == (len(ends), 3)
            and self.ramps.shape == (5, ends[-1] if len(ends) else 0)
            and len(self.means) == INNER_FOLDS + 1
            and min(self.signals.min(initial=0), self.lookups[:, :4].min(initial=0)) >= 0
            and max(sources.max(initial=0), columns.max(initial=0)) < sample[0]
            and np.all(np.diff(ends) >= 0)
            and max(self.ramps.shape[1], self.slots.max(initial=0) + 1) <= width
            and self.levels.shape == self.slots.shape
            and np.all(firsts + values <= len(self.slots))
            and np.all(((first_means + values <= mean_rows) & (at + statistics <= width))[at >= 0])
        )


def _codes(values: Array, levels: Array) -> Array:
    codes = np.searchsorted(levels, values)
    return np.where(np.append(levels, np.nan)[codes] == values, codes, -1)


def _one_hot_slots(counts: Array, options: DataOptions) -> Array:
    """The commonest values get an input each, and the rest share one."""
    common = np.argsort(-counts, kind="stable")[: options.one_hot]
    common = np.sort(common[counts[common] >= options.min_count])
    slots = np.full(len(counts), len(common))
    slots[common] = np.arange(len(common))
    return slots


@kernel
def _fill_ramps(
    x: Array, rows: Array, signals: Array, scaling: Array, ramps: Array, out: Array
) -> None:
    start, slope, low, high, gap = ramps[0], ramps[1], ramps[2], ramps[3], ramps[4]
    for position in range(len(rows)):
        source, result = x[rows[position]], out[position]
        first = np.uint64(0)
        for signal in range(len(signals)):
            value, period = source[signals[signal, 0]], scaling[signal, 0]
            if period:
                value -= np.floor(value / period) * period
            z = np.float32((value - scaling[signal, 1]) * scaling[signal, 2])
            end = np.uint64(signals[signal, 1])
            if z == z:
                for i in range(first, end):
                    result[i] = min(max((z - start[i]) * slope[i], low[i]), high[i])
            else:
                for i in range(first, end):
                    result[i] = gap[i]
            first = end
        for i in range(first, np.uint64(len(result))):
            result[i] = 0


@kernel
def _fill_lookups(
    x: Array,
    rows: Array,
    lookups: Array,
    levels: Array,
    slots: Array,
    means: Array,
    fitted: bool,
    out: Array,
) -> None:
    for lookup in range(len(lookups)):
        column, first, size, first_mean, at = lookups[lookup]
        for position in range(len(rows) if size else 0):
            value = np.float32(x[rows[position], column])
            found, span = first, size
            while span > 1:  # A binary search, with no branch for the processor to guess wrong.
                half = span // 2
                found += half * (levels[found + half] <= value)
                span -= half
            if levels[found] != value:
                continue
            if slots[found] >= 0:
                out[position, slots[found]] = 1
            fold = rows[position] % (len(means) - 1) if fitted else len(means) - 1
            for statistic in range(means.shape[2] if at >= 0 else 0):
                out[position, at + statistic] = means[fold, first_mean + found - first, statistic]
