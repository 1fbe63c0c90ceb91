"""Winograd's transforms. Each applies a rule along a tile's rows and then down its columns.

`tiles[6 i + j]` holds position (i, j) of every tile, as a matrix of (tile, channel). Channels go
eight at a time, and the last eight overlap those before when they do not divide evenly.
"""

from typing import Any

from nntrain.kernels import Array, kernel
from nntrain.lanes import LANES, load4, load6, store


@kernel
def _input_rule(d: Any) -> Any:
    """B' d."""
    even, odd = d[4] - 4 * d[2], d[3] - 4 * d[1]
    wide_even, wide_odd = d[4] - d[2], 2 * (d[3] - d[1])
    first, last = 4 * d[0] - 5 * d[2] + d[4], 4 * d[1] - 5 * d[3] + d[5]
    return first, even + odd, even - odd, wide_even + wide_odd, wide_even - wide_odd, last


@kernel
def _output_rule(m: Any) -> Any:
    """A' m."""
    even, odd, wide_even, wide_odd = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return (
        m[0] + even + wide_even,
        odd + 2 * wide_odd,
        even + 4 * wide_even,
        odd + 8 * wide_odd + m[5],
    )


@kernel
def _transposed_output_rule(y: Any) -> Any:
    """A y."""
    even, odd, wide_even, wide_odd = y[0] + y[2], y[1] + y[3], y[0] + 4 * y[2], 2 * y[1] + 8 * y[3]
    return y[0], even + odd, even - odd, wide_even + wide_odd, wide_even - wide_odd, y[3]


@kernel
def from_inputs(
    x: Array, above: int, before: int, rows: int, columns: int, tiles: Array, tile: Array
) -> None:
    """B' d B for the 6x6 tiles of x that give `rows` x `columns` outputs, with zeros around x."""
    images, height, width, channels = x.shape
    plane, line, to = tiles.shape[1], 6 * channels, 0
    for image in range(images):
        for top in range(-above, rows - above, 4):
            for left in range(-before, columns - before, 4):
                for i in range(6):
                    at = ((image * height + top + i) * width + left) * channels
                    stop = width - left if 0 <= top + i < height else 0
                    for start in range(0, channels, LANES):
                        c = min(start, channels - LANES)
                        row = _input_rule(load6(x, at + c, channels, -left, stop, LANES))
                        store(tile, i * line + c, channels, 6, row)
                for j in range(6):
                    for start in range(0, channels, LANES):
                        c = min(start, channels - LANES)
                        column = _input_rule(load6(tile, j * channels + c, line, 0, 6, LANES))
                        store(tiles, j * plane + to + c, 6 * plane, 6, column)
                to += channels


@kernel
def from_outputs(z: Array, tiles: Array, tile: Array) -> None:
    """A y A' for the 4x4 tiles of z: the transpose of `to_outputs`."""
    images, height, width, channels = z.shape
    plane, line, to = tiles.shape[1], 6 * channels, 0
    for image in range(images):
        for top in range(0, height, 4):
            for left in range(0, width, 4):
                for i in range(4):
                    at = ((image * height + top + i) * width + left) * channels
                    stop = width - left if top + i < height else 0
                    for start in range(0, channels, LANES):
                        c = min(start, channels - LANES)
                        row = _transposed_output_rule(load4(z, at + c, channels, 0, stop, LANES))
                        store(tile, i * line + c, channels, 6, row)
                for j in range(6):
                    for start in range(0, channels, LANES):
                        c = min(start, channels - LANES)
                        column = _transposed_output_rule(
                            load4(tile, j * channels + c, line, 0, 4, LANES)
                        )
                        store(tiles, j * plane + to + c, 6 * plane, 6, column)
                to += channels


@kernel
def to_outputs(tiles: Array, z: Array, tile: Array) -> None:
    """A' m A for each tile, written to its 4x4 place in z."""
    images, height, width, channels = z.shape
    plane, line, at = tiles.shape[1], 6 * channels, 0
    for image in range(images):
        for top in range(0, height, 4):
            for left in range(0, width, 4):
                for j in range(6):
                    for start in range(0, channels, LANES):
                        c = min(start, channels - LANES)
                        column = _output_rule(
                            load6(tiles, j * plane + at + c, 6 * plane, 0, 6, LANES)
                        )
                        store(tile, j * channels + c, line, 4, column)
                for i in range(min(4, height - top)):
                    to = ((image * height + top + i) * width + left) * channels
                    for start in range(0, channels, LANES):
                        c = min(start, channels - LANES)
                        row = _output_rule(load6(tile, i * line + c, channels, 0, 6, LANES))
                        store(z, to + c, channels, width - left, row)
                at += channels
