"""Encoding columns: numbers and dates as ramps, categories as one-hot and target means."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from nntrain.core.errors import SettingError
from nntrain.core.options import same_name
from nntrain.core.types import Array, Shape
from nntrain.core.wording import quoted, suggest
from nntrain.data.dataset import Dataset, subsample
from nntrain.data.encoding.base import Encoder, draw_around
from nntrain.data.encoding.grids import MOST_BINS, cells_of, export_cells, fit_grids
from nntrain.data.encoding.lookups import Encodable, Lookup, codes_in
from nntrain.data.encoding.ramps import FAR, fit_ramps
from nntrain.data.encoding.screening import informative_columns
from nntrain.data.encoding.target_means import INNER_FOLDS, rows_behind, target_means
from nntrain.data.options import DataOptions
from nntrain.engine.inputs import copy_last_columns, fill_lookups, fill_ramps
from nntrain.layers.base import Graph
from nntrain.tasks import Task

_FITTING_ROWS = 50_000
_COUNTED_ROWS = 1_000_000
_NO_FOLDS = np.empty(0, np.uint8)


@dataclass(frozen=True)
class ColumnEncoder(Encoder):
    """The network's inputs are all the ramps, followed by one-hot inputs and target means.

    A signal is z = (v - center) * scale, where v is a column's value or, for a date's cycles, its
    remainder by a period. A ramp is clip((z - start) * slope, low, high), or `gap` if v is missing.
    That one formula gives a scaled number, one bin of a piecewise-linear encoding, or an indicator
    of missing values.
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
    number, its first entry in `means`, and the input at which its means go (-1 for none).
    In place of a column, -1 stands for the cells of the first grid, -2 for the next, and so on."""
    levels: Array
    """Each such column's values in training, sorted. Any other value leaves its inputs at 0."""
    slots: Array
    """For each level: the input that it sets to 1, or -1."""
    means: Array
    """(inner folds + 1, values, statistics). A row that the encoder was fitted on reads means
    from which its own inner fold is left out, so no input is made from the row's own target.
    A saved encoder has only the last entry, which is made from all the rows."""
    width: Array
    fitted_limits: Array = field(default_factory=lambda: np.empty(0, np.float32))
    """The ramps' low and high from before `clipped_to`, if that has changed them."""
    copied: Array = field(default_factory=lambda: np.zeros(1, np.int64))
    """How many of x's last columns follow those `width` inputs as they are."""
    grid_columns: Array = field(default_factory=lambda: np.empty((0, 2), np.int64))
    """For each grid: its two columns."""
    grid_edges: Array = field(default_factory=lambda: np.empty((0, 2, MOST_BINS - 1)))
    """For each grid: the edges between the bins of either column."""

    @staticmethod
    def fit(
        columns: Sequence[Encodable], data: Dataset, rows: Array, task: Task, options: DataOptions
    ) -> ColumnEncoder:
        sample = data.x[subsample(rows, _FITTING_ROWS)]
        periods = [column.periods(sample[:, index]) for index, column in enumerate(columns)]
        left_out: set[int] = set()
        if options.screen and (numbers := np.flatnonzero(list(map(len, periods)))).size:
            targets = task.mean_columns(data.y[subsample(rows, _FITTING_ROWS)])
            left_out = set(np.delete(numbers, informative_columns(sample[:, numbers], targets)))
            periods = [[] if index in left_out else own for index, own in enumerate(periods)]
        signals, scaling, ramps = fit_ramps(periods, sample, options)
        width = ramps.shape[1]
        rows = subsample(rows, _COUNTED_ROWS)
        assert data.inner_folds is not None
        targets, folds = task.mean_columns(data.y[rows]), data.inner_folds[rows]
        lookups: list[tuple[int, ...]] = []
        levels, slots = [np.empty(0, np.float32)], [np.empty(0, np.int64)]
        means = [np.empty((INNER_FOLDS + 1, 0, targets.shape[1] + 1), np.float32)]
        pairs = _pairs(columns, sample, options)
        grids = [(own, edges) for own in pairs for edges in fit_grids(data.x[rows[:, None], own])]

        def found() -> Iterator[tuple[int, Lookup]]:
            """One at a time, as each holds a code for every row."""
            for index, column in enumerate(columns):
                is_asked = index not in left_out and column.may_look_up(options)
                if is_asked and (
                    own := column.lookup(data.x[rows, index], folds, targets, options)
                ):
                    yield index, own
            for index, (pair, edges) in enumerate(grids):
                cells = cells_of(data.x[rows[:, None], pair], edges)
                known = np.unique(cells[~np.isnan(cells)])
                no_slots = np.full(len(known), -1)
                yield -1 - index, Lookup(known, codes_in(known, cells), no_slots, has_means=True)

        for index, lookup in found():
            size = len(lookup.levels)
            first, first_mean = sum(map(len, levels)), sum(part.shape[1] for part in means)
            levels.append(lookup.levels)
            slots.append(np.where(lookup.slots < 0, -1, width + lookup.slots))
            width += int(lookup.slots.max(initial=-1)) + 1
            lookups.append((index, first, size, first_mean, width if lookup.has_means else -1))
            if lookup.has_means:
                means.append(target_means(lookup.codes, folds, targets, size))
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
            grid_columns=np.array([pair for pair, _ in grids], np.int64).reshape(-1, 2),
            grid_edges=np.array([edges for _, edges in grids], np.float64).reshape(
                -1, 2, MOST_BINS - 1
            ),
        )

    @property
    def shape(self) -> Shape:
        return (int(self.width[0] + self.copied[0]),)

    def copying(self, count: int) -> Self:
        return replace(self, copied=np.array([count], np.int64))

    def number_columns(self) -> list[int]:
        return list(self.signals[self.scaling[:, 0] == 0, 0].tolist())

    def clipped_to(self, edges: Array) -> Self:
        """An encoder that reads a number past a column's two `edges` as the nearer edge."""
        plain = self.scaling[:, 0] == 0
        _, center, scale = self.scaling[plain].T
        lines = np.append(0, self.signals[:-1, 1])[: len(plain)][plain]  # Each signal's first ramp.
        z = np.nan_to_num((edges[:, self.signals[plain, 0]] - center) * scale)
        ramps = self.ramps.copy()
        ramps[2:4, lines] = np.clip(z, *ramps[2:4, lines])
        return replace(self, ramps=ramps, fitted_limits=self.ramps[2:4])

    def unclipped(self) -> Self:
        if not self.fitted_limits.size:
            return self
        ramps = self.ramps.copy()
        # A limit that no training value reached may as well be lifted, so new values are seen.
        reached = ramps[2:4] == self.fitted_limits
        ramps[2:4] = np.where(reached, self.fitted_limits, [[-FAR], [FAR]])
        return replace(self, ramps=ramps, fitted_limits=self.fitted_limits[:0])

    def for_training(self, data: Dataset, rows: Array, task: Task) -> Self:
        """The saved means would give away the targets of rows that the saved model trained on. So
        those of the values in `data` are made again, unless it has under half as many rows.
        """
        means = np.repeat(self.means[-1:], INNER_FOLDS + 1, axis=0)
        assert data.inner_folds is not None
        rows = subsample(rows, _COUNTED_ROWS)
        targets, folds = task.mean_columns(data.y[rows]), data.inner_folds[rows]
        for column, first, size, first_mean, at in self._filled_lookups():
            saved = means[:, first_mean : first_mean + size]
            if at < 0 or len(rows) < rows_behind(saved) / 2:
                continue
            levels = self.levels[first : first + size]
            every_code = self._codes(data.x, np.arange(len(data)), column, levels)
            codes, met = every_code[rows], np.unique(every_code[every_code >= 0])
            # The classes may now come in another order, so the targets are rotated to match.
            agreement = targets[codes >= 0].T @ saved[-1, codes[codes >= 0], :-1]
            u, _, v = np.linalg.svd(agreement, full_matrices=False)
            saved[:, met] = target_means(codes, folds, targets @ u @ v, size)[:, met]
        return replace(self, means=means)

    def tensors(self) -> dict[str, Array]:
        return super().tensors() | {"means": self.means[-1:]}

    def fill(self, x: Array, rows: Array, out: Array, inner_folds: Array | None = None) -> None:
        x, each = x[rows], np.arange(len(rows))
        out[...] = 0
        out[:, self.width[0] :] = x[:, x.shape[1] - self.copied[0] :]

        period, center, scale = self.scaling.T
        values = x[:, self.signals[:, 0]]
        values = values - np.floor(values / np.where(period, period, 1)) * period
        z = ((values - center) * scale).astype(np.float32)[:, self._signal_of_each_ramp()]
        start, slope, low, high, gap = self.ramps
        out[:, : len(start)] = np.where(np.isnan(z), gap, np.clip((z - start) * slope, low, high))

        folds = np.full(len(rows), -1) if inner_folds is None else inner_folds[rows]
        for column, first, size, first_mean, at in self._filled_lookups():
            codes = self._codes(x, each, column, self.levels[first : first + size])
            found = np.flatnonzero(codes >= 0)
            slots = self.slots[first + codes[found]]
            out[found[slots >= 0], slots[slots >= 0]] = 1
            if at >= 0:
                means = self.means[folds[found], first_mean + codes[found]]
                out[found, at : at + means.shape[1]] = means

    def fill_fast(
        self, x: Array, rows: Array, out: Array, inner_folds: Array | None = None
    ) -> None:
        fill_ramps(x, rows, self.signals, self.scaling, self.ramps, out)
        if self.copied[0]:
            copy_last_columns(x, rows, int(self.copied[0]), out)
        if len(self.lookups):
            folds = _NO_FOLDS if inner_folds is None else inner_folds
            tables = self.levels, self.slots, self.means, self.grid_columns, self.grid_edges
            fill_lookups(x, rows, self.lookups, *tables, folds, out)

    def fits(self, sample: Shape) -> bool:
        sources, ends = self.signals.T
        columns, firsts, values, first_means, at = self.lookups.T
        (width,), (_, mean_rows, statistics) = self.width, self.means.shape
        indices = (self.signals, self.lookups, self.slots, self.grid_columns)
        return bool(
            all(array.dtype == np.int64 for array in indices)
            and self.scaling.shape == (len(ends), 3)
            and self.ramps.shape == (5, ends[-1] if len(ends) else 0)
            and 0 <= self.copied[0] <= sample[0]
            and len(self.means) in (1, INNER_FOLDS + 1)
            and min(self.signals.min(initial=0), self.lookups[:, 1:4].min(initial=0)) >= 0
            and -len(self.grid_edges) <= columns.min(initial=0)
            and self.grid_columns.shape == (len(self.grid_edges), 2)
            and self.grid_edges.shape[1:] == (2, MOST_BINS - 1)
            and np.all((self.grid_columns >= 0) & (self.grid_columns < sample[0]))
            and max(sources.max(initial=0), columns.max(initial=0)) < sample[0]
            and np.all(np.diff(ends) >= 0)
            and max(self.ramps.shape[1], self.slots.max(initial=0) + 1) <= width
            and self.fitted_limits.size in (0, self.ramps[2:4].size)
            and self.levels.shape == self.slots.shape
            and np.all(firsts + values <= len(self.slots))
            and np.all(((first_means + values <= mean_rows) & (at + statistics <= width))[at >= 0])
        )

    def export(self, x: str, onnx: Graph) -> str:
        x = onnx.Cast(x, to=np.float64)
        pieces = [self._export_ramps(x, onnx)] if len(self.signals) else []
        for column, first, size, first_mean, at in self._filled_lookups():
            if column >= 0:
                values = onnx.Cast(onnx.Gather(x, column, axis=1), to=np.float32)
            else:
                pair = onnx.Gather(x, self.grid_columns[-1 - column], axis=1)
                values = export_cells(pair, self.grid_edges[-1 - column], onnx)
            # An unknown value gets -1, which picks the entry that is appended to each table.
            found = onnx.LabelEncoder(
                values,
                domain="ai.onnx.ml",
                keys_floats=self.levels[first : first + size].tolist(),
                values_int64s=range(size),
                default_int64=-1,
            )
            if (slots := np.append(self.slots[first : first + size], -1)).max() >= 0:
                slot = onnx.Gather(slots[:, None], found)
                pieces.append(onnx.Cast(onnx.Equal(slot, np.unique(slots)[1:]), to=np.float32))
            if at >= 0:
                means = self.means[-1, first_mean : first_mean + size]
                pieces.append(onnx.Gather(np.vstack([means, np.zeros_like(means[0])]), found))
        if count := int(self.copied[0]):
            pieces.append(onnx.Cast(onnx.Slice(x, [-count], [2**31], [1]), to=np.float32))
        return onnx.Concat(*pieces, axis=1)

    def draw(self, count: int, sample: Shape, rng: np.random.Generator) -> Array:
        center, scale = np.zeros(sample), np.ones(sample)
        plain = self.scaling[:, 0] == 0
        columns = self.signals[plain, 0]
        center[columns], scale[columns] = self.scaling[plain, 1:].T
        x = draw_around(center, scale, count, rng)
        for column, first, size, *_ in self._filled_lookups():
            if column >= 0:
                x[::2, column] = rng.choice(self.levels[first : first + size], len(x[::2]))
        return x

    def _export_ramps(self, x: str, onnx: Graph) -> str:
        period, center, scale = self.scaling.T
        values = onnx.Gather(x, self.signals[:, 0], axis=1)
        if period.any():
            turns = onnx.Floor(onnx.Div(values, np.where(period, period, 1)))
            values = onnx.Sub(values, onnx.Mul(turns, period))
        z = onnx.Cast(onnx.Mul(onnx.Sub(values, center), scale), to=np.float32)
        z = onnx.Gather(z, self._signal_of_each_ramp(), axis=1)
        start, slope, low, high, gap = self.ramps
        clipped = onnx.Min(onnx.Max(onnx.Mul(onnx.Sub(z, start), slope), low), high)
        return onnx.Where(onnx.IsNaN(z), gap, clipped)

    def _codes(self, x: Array, rows: Array, column: int, levels: Array) -> Array:
        """Each row's position in the `levels` of a column or a grid, or -1."""
        if column >= 0:
            return codes_in(levels, x[rows, column].astype(np.float32))
        pair = x[rows[:, None], self.grid_columns[-1 - column]]
        return codes_in(levels, cells_of(pair, self.grid_edges[-1 - column]))

    def _signal_of_each_ramp(self) -> Array:
        ends = self.signals[:, 1]
        return np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))

    def _filled_lookups(self) -> list[list[int]]:
        """The entries of `lookups` that have any levels."""
        return list(self.lookups[self.lookups[:, 2] > 0].tolist())


def _pairs(columns: Sequence[Encodable], sample: Array, options: DataOptions) -> list[list[int]]:
    """The positions of the columns in `data.pairs`."""
    if not options.pairs:
        return []
    names = {own.name: at for at, own in enumerate(columns) if own.periods(sample[:, at])}

    def position(name: str) -> int:
        if (found := same_name(name, names)) is None:
            message = f"names {quoted(name)}, which is not a number column that the model uses."
            raise SettingError(f"{message} {suggest(name, names)}", ("data", "pairs"))
        return names[found]

    return [list(map(position, pair)) for pair in options.pairs]
