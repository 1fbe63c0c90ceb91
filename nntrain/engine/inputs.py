"""Kernels that fill a batch with inputs.

Each one is the fast form of a NumPy method in `nntrain.data.encoding`, which is its definition.
"""

import numpy as np

from nntrain.core.types import Array
from nntrain.engine.kernels import CACHE_LINE, kernel
from nntrain.engine.primitives import clear


@kernel
def scale_rows(x: Array, rows: Array, center: Array, scale: Array, out: Array) -> None:
    out = out.reshape(len(rows), -1)
    center, scale = center.ravel(), scale.ravel()
    for position, row in enumerate(rows):  # A quick first touch lets the waits for memory overlap.
        for i in range(0, len(center), CACHE_LINE // 4):
            out[position, i] = x[row, i]
    for position, row in enumerate(rows):
        for i in range(len(center)):
            value = (x[row, i] - center[i]) * scale[i]
            out[position, i] = value if value == value else 0


@kernel
def fill_ramps(
    x: Array, rows: Array, signals: Array, scaling: Array, ramps: Array, out: Array
) -> None:
    start, slope, low, high, gap = ramps[0], ramps[1], ramps[2], ramps[3], ramps[4]
    for position in range(len(rows)):
        clear(out[position])
    values = np.empty(len(rows), np.float32)
    first = np.uint64(0)
    for signal in range(len(signals)):
        column, end = signals[signal, 0], np.uint64(signals[signal, 1])
        period, center, scale = scaling[signal, 0], scaling[signal, 1], scaling[signal, 2]
        for position in range(len(rows)):
            value = x[rows[position], column]
            if period:
                value -= np.floor(value / period) * period
            values[position] = (value - center) * scale
        for position in range(len(rows)):
            z = values[position]
            for i in range(first, end):
                ramp = min(max((z - start[i]) * slope[i], low[i]), high[i])
                out[position, i] = ramp if z == z else gap[i]
        first = end


@kernel
def copy_last_columns(x: Array, rows: Array, count: int, out: Array) -> None:
    for position in range(len(rows)):
        source, result = x[rows[position], -count:], out[position, -count:]
        for i in range(count):
            result[i] = source[i]


@kernel
def fill_lookups(
    x: Array,
    rows: Array,
    lookups: Array,
    levels: Array,
    slots: Array,
    means: Array,
    grid_columns: Array,
    grid_edges: Array,
    inner_folds: Array,
    out: Array,
) -> None:
    values, found = np.empty(len(rows), np.float32), np.empty(len(rows), np.uint64)
    for lookup in range(len(lookups)):
        column, first, size, first_mean, at = lookups[lookup]
        if not size:
            continue
        if column < 0:
            _find_cells(x, rows, grid_columns[-1 - column], grid_edges[-1 - column], values)
        else:
            for position in range(len(rows)):
                values[position] = x[rows[position], column]
        _search(levels[first : first + size], values, found)
        for position in range(len(rows)):
            code = np.int64(found[position])
            if code == size or levels[first + code] != values[position]:
                continue
            if slots[first + code] >= 0:
                out[position, slots[first + code]] = 1
            fold = np.int64(inner_folds[rows[position]]) if len(inner_folds) else len(means) - 1
            for statistic in range(means.shape[2] if at >= 0 else 0):
                out[position, at + statistic] = means[fold, first_mean + code, statistic]


@kernel
def _find_cells(x: Array, rows: Array, pair: Array, edges: Array, cells: Array) -> None:
    numbers, found = np.empty(len(rows)), np.empty(len(rows), np.uint64)
    for axis in range(2):
        for position in range(len(rows)):
            numbers[position] = x[rows[position], pair[axis]]
        _search(edges[axis], numbers, found)
        for position in range(len(rows)):
            cell = (cells[position] * (edges.shape[1] + 1) if axis else 0) + found[position]
            cells[position] = np.nan if np.isnan(numbers[position]) else cell


@kernel
def _search(edges: Array, values: Array, found: Array) -> None:
    """As `np.searchsorted`. The binary searches advance together, so their reads overlap."""
    for i in range(len(values)):
        found[i] = 0
    span = len(edges)
    while span:
        half = np.uint64((span + 1) // 2)
        for i in range(len(values)):
            found[i] += half * np.uint64(edges[found[i] + half - np.uint64(1)] < values[i])
        span //= 2


@kernel
def augment(images: Array, draws: Array, flip: bool, shift: int, cutout: int) -> None:
    _, height, width, channels = images.shape
    original = np.empty(height * width * channels, images.dtype)
    offsets = np.empty(width * channels, np.uint64)
    for n in range(len(images)):
        mirrored = flip and draws[n, 0] < 0.5
        down = int(draws[n, 1] * (2 * shift + 1)) - shift
        right = int(draws[n, 2] * (2 * shift + 1)) - shift
        for j in range(width):
            column = min(max((width - 1 - j if mirrored else j) - right, 0), width - 1)
            for c in range(channels):
                offsets[j * channels + c] = column * channels + c
        flat = images[n].ravel()
        for k in range(len(flat)):
            original[k] = flat[k]
        for i in range(height):
            at = np.uint64(min(max(i - down, 0), height - 1) * len(offsets))
            to = np.uint64(i * len(offsets))
            for k in range(np.uint64(len(offsets))):
                flat[to + k] = original[at + offsets[k]]
        top = int(draws[n, 3] * height) - cutout // 2
        left = int(draws[n, 4] * width) - cutout // 2
        for i in range(max(top, 0), min(top + cutout, height)):
            for k in range(max(left, 0) * channels, min(left + cutout, width) * channels):
                flat[i * len(offsets) + k] = 0
