"""Winograd's transforms. Each applies a rule along a tile's rows and then down its columns.

`tiles[6 i + j]` holds position (i, j) of every tile, as a matrix of (tile, channel). Channels go
a vector at a time, and the last vector overlaps the one before when they do not divide evenly.
A tile gives `side` x `side` outputs: 4 x 4 for filters of 3 x 3, and 2 x 2 for those of 5 x 5.
"""

import functools
from typing import Any, NamedTuple

from nntrain.core.types import Array
from nntrain.engine.kernels import CACHE_LINE, Kernel, kernel, variant
from nntrain.engine.vectors import load4, load6, prefetch, store

_LINES_AHEAD = 6


class Transforms(NamedTuple):
    from_inputs: Kernel
    from_outputs: Kernel
    to_outputs: Kernel


@kernel
def _input_rule(d: Any) -> Any:
    """B' d."""
    even, odd = d[4] - 4 * d[2], d[3] - 4 * d[1]
    wide_even, wide_odd = d[4] - d[2], 2 * (d[3] - d[1])
    first, last = 4 * d[0] - 5 * d[2] + d[4], 4 * d[1] - 5 * d[3] + d[5]
    return first, even + odd, even - odd, wide_even + wide_odd, wide_even - wide_odd, last


@kernel
def _output_rule(m: Any, side: int) -> Any:
    """A' m, in the first `side` of the four results. The last of those gets m[5]."""
    even, odd, wide_even, wide_odd = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    second = odd + 2 * wide_odd
    return (
        m[0] + even + wide_even,
        second + m[5] if side == 2 else second,
        even + 4 * wide_even,
        odd + 8 * wide_odd + m[5],
    )


@kernel
def _transposed_output_rule(y: Any, side: int) -> Any:
    """A y, where y is zero past its first `side`."""
    even, odd, wide_even, wide_odd = y[0] + y[2], y[1] + y[3], y[0] + 4 * y[2], 2 * y[1] + 8 * y[3]
    last = y[1] if side == 2 else y[3]
    return y[0], even + odd, even - odd, wide_even + wide_odd, wide_even - wide_odd, last


@kernel
def _read_ahead(images: Array, done: int, side: int) -> None:
    """Tiles hop between lines, which the processor cannot foresee. So each column of a tile asks
    for its share of the lines to come. `done` counts the channels of the columns before it.
    """
    _, _, width, channels = images.shape
    pixels_in_column = side * side / 6
    start = int(done * pixels_in_column) + _LINES_AHEAD * width * channels
    stop = start + int(channels * pixels_in_column)
    for at in range(start, stop, CACHE_LINE // images.itemsize):
        prefetch(images, at)


@functools.cache
def transforms(side: int, lanes: int) -> Transforms:
    """For vectors of `lanes` channels."""

    def from_inputs(
        x: Array, above: int, before: int, rows: int, columns: int, tiles: Array, tile: Array
    ) -> None:
        """B' d B for the tiles of x that give `rows` x `columns` outputs, with zeros around x."""
        images, height, width, channels = x.shape
        plane, line, to = tiles.shape[1], 6 * channels, 0
        for image in range(images):
            for top in range(-above, rows - above, side):
                for left in range(-before, columns - before, side):
                    for i in range(6):
                        at = ((image * height + top + i) * width + left) * channels
                        stop = width - left if 0 <= top + i < height else 0
                        for start in range(0, channels, lanes):
                            c = min(start, channels - lanes)
                            d = load6(x, at + c, channels, -left, stop, lanes)
                            store(tile, i * line + c, channels, 6, _input_rule(d))
                    for j in range(6):
                        _read_ahead(x, 6 * to + j * channels, side)
                        for start in range(0, channels, lanes):
                            c = min(start, channels - lanes)
                            d = load6(tile, j * channels + c, line, 0, 6, lanes)
                            store(tiles, j * plane + to + c, 6 * plane, 6, _input_rule(d))
                    to += channels

    def from_outputs(z: Array, tiles: Array, tile: Array) -> None:
        """A y A' for the tiles of z: the transpose of `to_outputs`."""
        images, height, width, channels = z.shape
        plane, line, to = tiles.shape[1], 6 * channels, 0
        for image in range(images):
            for top in range(0, height, side):
                for left in range(0, width, side):
                    for i in range(side):
                        at = ((image * height + top + i) * width + left) * channels
                        stop = min(side, width - left) if top + i < height else 0
                        for start in range(0, channels, lanes):
                            c = min(start, channels - lanes)
                            y = load4(z, at + c, channels, 0, stop, lanes)
                            store(tile, i * line + c, channels, 6, _transposed_output_rule(y, side))
                    for j in range(6):
                        _read_ahead(z, 6 * to + j * channels, side)
                        for start in range(0, channels, lanes):
                            c = min(start, channels - lanes)
                            y = load4(tile, j * channels + c, line, 0, side, lanes)
                            column = _transposed_output_rule(y, side)
                            store(tiles, j * plane + to + c, 6 * plane, 6, column)
                    to += channels

    def to_outputs(tiles: Array, z: Array, tile: Array) -> None:
        """A' m A for each tile, written to its place in z."""
        images, height, width, channels = z.shape
        plane, line, at = tiles.shape[1], 6 * channels, 0
        for image in range(images):
            for top in range(0, height, side):
                for left in range(0, width, side):
                    for j in range(6):
                        _read_ahead(z, 6 * at + j * channels, side)
                        for start in range(0, channels, lanes):
                            c = min(start, channels - lanes)
                            m = load6(tiles, j * plane + at + c, 6 * plane, 0, 6, lanes)
                            store(tile, j * channels + c, line, side, _output_rule(m, side))
                    for i in range(min(side, height - top)):
                        to = ((image * height + top + i) * width + left) * channels
                        for start in range(0, channels, lanes):
                            c = min(start, channels - lanes)
                            m = load6(tile, i * line + c, channels, 0, 6, lanes)
                            row = _output_rule(m, side)
                            store(z, to + c, channels, min(side, width - left), row)
                    at += channels

    loops = from_inputs, from_outputs, to_outputs
    return Transforms(*(variant(loop, f"{side}x{lanes}") for loop in loops))
