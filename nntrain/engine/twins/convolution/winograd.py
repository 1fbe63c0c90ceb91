"""Convolution by Winograd's method, with 36 multiplications for each 6x6 tile of the input.

A tile gives 4x4 outputs with a 3x3 filter, which would take 144, and 2x2 with a 5x5 filter, which
would take 100. For a tile d and a filter g, they are

    A' [(G g G') * (B' d B)] A

Summed over channels, the elementwise product * becomes 36 matrix products.
"""

import math
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.engine.kernels import kernel
from nntrain.engine.twins.base import TeamOwn
from nntrain.engine.twins.convolution.method import Method, blocks
from nntrain.layers.window import Window

if TYPE_CHECKING:
    from nntrain.engine.twins.convolution.tiles import Transforms

_POINTS, _DIVISORS = np.array([0, 1, -1, 2, -2]), np.array([4, -6, -6, 24, 24])
_TILES_AT_ONCE = 48
_SKEW = 16  # Keeps the 36 matrices from falling on the same cache sets.


class Winograd(Method):
    """Backward is the same again: dx is the convolution of dz with the filters rotated by 180°,
    and those filters' gradient comes from that convolution, with x as the upstream gradient.
    """

    @staticmethod
    def suits(window: Window, filters: int, groups: int) -> bool:
        size = window.rows.size
        plain = all((axis.size, axis.stride, axis.dilation) == (size, 1, 1) for axis in window[:2])
        if not plain or size not in (3, 5) or groups > 1 or min(window.channels, filters) < 8:
            return False
        if any(np.greater(window.outputs, window.inputs[:2])):  # Its scratch fits the input.
            return False
        # Of the three products, the two in backward have the input's number of tiles.
        tiles = (_tiles(window.outputs, size) + 2 * _tiles(window.inputs, size)) / 3
        return 36 * tiles < 0.6 * size**2 * math.prod(window.outputs)

    @property
    def size(self) -> int:
        return self.window.rows.size

    @property
    def images_at_once(self) -> float:
        # Each product reads all the filters' tiles, so with many filters it must take more.
        tiles = max(_TILES_AT_ONCE, min(self.window.channels, self.filters))
        return tiles / _tiles(self.window.inputs, self.size)

    @cached_property
    def block(self) -> int:
        return max(1, round(self.images_at_once))

    @cached_property
    def band(self) -> int:
        """How many lines to take at once. An image too large for the cache goes in parts."""
        parts, side = max(1, int(1 / self.images_at_once)), _side(self.size)
        return math.ceil(self.window.rows.length / parts / side) * side

    @cached_property
    def filter_rule(self) -> Array:
        """G g G' as one matrix. G evaluates a polynomial at five points, and at infinity."""
        powers = np.vander(_POINTS, self.size, increasing=True)
        g = np.vstack([powers / _DIVISORS[:, None], np.eye(self.size)[-1]])
        return np.kron(g, g)

    @property
    def gradient_shape(self) -> Shape:
        return 36, self.window.channels, self.filters

    def scratch(self, images: int) -> dict[str, Shape]:
        _, columns, channels = self.window
        tiles = images * _tiles((self.band, columns.length), self.size)
        return {
            "input_tiles": (36, tiles * channels + _SKEW),
            "output_tiles": (36, tiles * self.filters + _SKEW),
            "tile": (36 * max(channels, self.filters),),
        }

    def workspace(self) -> dict[str, Shape]:
        channels = self.window.channels
        return {
            "filter_tiles": (36, channels * self.filters),
            "turned": (self.size**2, self.filters, channels),
        }

    def prepare(self, own: TeamOwn, backward: bool) -> None:
        if backward and not own.needs_dx:
            return
        count = len(own.turned)
        weight = own.weight.reshape(count, -1, self.filters)
        if backward:
            own.team.split(count, lambda _, some: _turn(weight, own.turned, some.start, some.stop))
        taps = (own.turned if backward else weight).reshape(count, -1)
        own.team.matmul(self.filter_rule.astype(taps.dtype), taps, own.filter_tiles)

    def forward(self, x: Array, z: Array, own: TeamOwn, thread: int) -> None:
        inputs, outputs, tile = own.input_tiles[thread], own.output_tiles[thread], own.tile[thread]
        rows, columns, channels = self.window
        filters = own.filter_tiles.reshape(36, channels, -1)
        for lines in blocks(slice(0, z.shape[1]), self.band):
            band, above = z[:, lines], rows.before - lines.start
            count = self._from_inputs(x, above, columns.before, band, inputs, tile)
            _multiply(inputs, filters, _matrices(outputs, count, self.filters))
            self._for(z).to_outputs(outputs, band, tile)

    def backward(
        self, x: Array, dz: Array, dx: Array, gradient: Array, own: TeamOwn, thread: int
    ) -> None:
        inputs, outputs, tile = own.input_tiles[thread], own.output_tiles[thread], own.tile[thread]
        above, before = (self.size - 1 - axis.before for axis in self.window[:2])
        channels = self.window.channels
        for lines in blocks(slice(0, x.shape[1]), self.band):
            band = x[:, lines]
            count = self._from_inputs(dz, above - lines.start, before, band, outputs, tile)
            self._for(x).from_outputs(band, inputs, tile)
            _multiply(inputs, _matrices(outputs, count, self.filters), gradient, gradient=True)
            if own.needs_dx:
                filters = own.filter_tiles.reshape(36, -1, channels)
                _multiply(outputs, filters, _matrices(inputs, count, channels))
                self._for(dx).to_outputs(inputs, dx[:, lines], tile)

    def finish(self, gradient: Array, own: TeamOwn) -> None:
        rule = np.ascontiguousarray(self.filter_rule.T[::-1], gradient.dtype)
        own.team.matmul(rule, gradient.reshape(36, -1), own.grad.weight.reshape(len(rule), -1))

    def _from_inputs(
        self, images: Array, above: int, before: int, band: Array, tiles: Array, tile: Array
    ) -> int:
        """Make the tiles that give this band of outputs, and return their number."""
        below_top = images[:, max(-above, 0) :]  # The kernel reads ahead from its start.
        self._for(images).from_inputs(
            below_top, max(above, 0), before, *band.shape[1:3], tiles, tile
        )
        return len(band) * _tiles(band.shape[1:], self.size)

    def _for(self, images: Array) -> Transforms:
        from nntrain.engine.twins.convolution.tiles import transforms
        from nntrain.engine.vectors import widest  # These need Numba, which is slow to import.

        return transforms(_side(self.size), widest(images.shape[-1], images.itemsize))


def _side(size: int) -> int:
    """The side of the square of outputs that a tile gives with filters of this size."""
    return 6 - size + 1


def _tiles(shape: Shape, size: int) -> int:
    return math.prod(-(-length // _side(size)) for length in shape[:2])


def _matrices(tiles: Array, rows: int, columns: int) -> Array:
    return tiles[:, : rows * columns].reshape(36, rows, columns)


def _multiply(tiles: Array, b: Array, c: Array, gradient: bool = False) -> None:
    """c = tiles b, for each of the 36 matrices. For a gradient, c += tiles' b."""
    from nntrain.engine.twins.convolution.gathered import product

    places = _places(tiles.shape[1], c.shape[1], b.shape[1], gradient)
    product(tiles, places, b, c, add=gradient)


@lru_cache(256)
def _places(plane: int, rows: int, columns: int, transposed: bool) -> tuple[Array, ...]:
    steps = (plane, 1, rows) if transposed else (plane, columns, 1)
    sizes = zip((36, rows, columns), steps, strict=True)
    return tuple(step * np.arange(size, dtype=np.uint64) for size, step in sizes)


@kernel
def _turn(taps: Array, turned: Array, start: int, stop: int) -> None:
    """Rotate each filter by 180 degrees, and swap its channel and filter axes."""
    for tap in range(start, stop):
        for first in range(0, taps.shape[1], 16):  # In bands, so that both sides stay in the cache.
            for f in range(taps.shape[2]):
                for c in range(first, min(first + 16, taps.shape[1])):
                    turned[len(taps) - 1 - tap, f, c] = taps[tap, c, f]
