"""3x3 convolution by Winograd's F(4x4, 3x3): 36 multiplications for 16 outputs, in place of 144.

For each 6x6 tile d of the input and each filter g, the 4x4 outputs are

    A' [(G g G') * (B' d B)] A

Summed over channels, the elementwise product * becomes 36 matrix products.
"""

import math
from functools import cached_property, lru_cache

import numpy as np

from nntrain.kernels import Array, Shape, kernel
from nntrain.layers.base import Own
from nntrain.layers.convolution.method import Method
from nntrain.layers.window import Window

_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_FILTER_RULE = np.kron(_G, _G)
_TILES_IN_BLOCK = 48
_SKEW = 16  # Keeps the 36 matrices from falling on the same cache sets.


class Winograd(Method):
    """Backward is the same again: dx is the convolution of dz with the filters turned half round,
    and those filters' gradient comes from that convolution, with x as the upstream gradient.
    """

    @staticmethod
    def suits(window: Window, filters: int, groups: int) -> bool:
        plain = all((axis.size, axis.stride, axis.dilation) == (3, 1, 1) for axis in window[:2])
        saves = 36 * _tiles(window.outputs) < 0.6 * 9 * math.prod(window.outputs)
        return plain and saves and groups == 1 and min(window.channels, filters) >= 8

    @cached_property
    def block(self) -> int:
        # Each block reads all the filters' tiles, so with many filters it must be larger.
        tiles = max(_TILES_IN_BLOCK, min(self.window.channels, self.filters))
        return max(1, round(tiles / _tiles(self.window.inputs)))

    @property
    def gradient_shape(self) -> Shape:
        return 36, self.window.channels, self.filters

    def scratch(self, images: int) -> dict[str, Shape]:
        tiles, channels = images * _tiles(self.window.inputs), self.window.channels
        return {
            "input_tiles": (36, tiles * channels + _SKEW),
            "output_tiles": (36, tiles * self.filters + _SKEW),
            "tile": (36 * max(channels, self.filters),),
        }

    def workspace(self) -> dict[str, Shape]:
        channels = self.window.channels
        return {
            "filter_tiles": (36, channels * self.filters),
            "turned": (9, self.filters, channels),
        }

    def prepare(self, own: Own, backward: bool) -> None:
        if backward and not own.needs_dx:
            return
        weight = own.weight.reshape(9, -1, self.filters)
        if backward:
            own.team.split(9, lambda _, some: _turn(weight, own.turned, some.start, some.stop))
        taps = (own.turned if backward else weight).reshape(9, -1)
        own.team.matmul(_FILTER_RULE.astype(taps.dtype), taps, own.filter_tiles)

    def forward(self, x: Array, z: Array, own: Own, thread: int) -> None:
        from nntrain.layers.convolution import tiles  # It needs Numba, which is slow to import.

        inputs, outputs, tile = own.input_tiles[thread], own.output_tiles[thread], own.tile[thread]
        rows, columns, channels = self.window
        count = len(x) * _tiles(z.shape[1:])
        tiles.from_inputs(x, rows.before, columns.before, z.shape[1], z.shape[2], inputs, tile)
        filters = own.filter_tiles.reshape(36, channels, -1)
        _multiply(inputs, filters, _matrices(outputs, count, self.filters))
        tiles.to_outputs(outputs, z, tile)

    def backward(
        self, x: Array, dz: Array, dx: Array, gradient: Array, own: Own, thread: int
    ) -> None:
        from nntrain.layers.convolution import tiles

        inputs, outputs, tile = own.input_tiles[thread], own.output_tiles[thread], own.tile[thread]
        rows, columns, channels = self.window
        count = len(x) * _tiles(x.shape[1:])
        tiles.from_inputs(
            dz, 2 - rows.before, 2 - columns.before, x.shape[1], x.shape[2], outputs, tile
        )
        tiles.from_outputs(x, inputs, tile)
        _multiply(inputs, _matrices(outputs, count, self.filters), gradient, gradient=True)
        if own.needs_dx:
            filters = own.filter_tiles.reshape(36, -1, channels)
            _multiply(outputs, filters, _matrices(inputs, count, channels))
            tiles.to_outputs(inputs, dx, tile)

    def finish(self, gradient: Array, own: Own) -> None:
        rule = np.ascontiguousarray(_FILTER_RULE.T[::-1], gradient.dtype)
        own.team.matmul(rule, gradient.reshape(36, -1), own.grad.weight.reshape(9, -1))


def _tiles(shape: Shape) -> int:
    return -(-shape[0] // 4) * -(-shape[1] // 4)


def _matrices(tiles: Array, rows: int, columns: int) -> Array:
    return tiles[:, : rows * columns].reshape(36, rows, columns)


def _multiply(tiles: Array, b: Array, c: Array, gradient: bool = False) -> None:
    """c = tiles b, for each of the 36 matrices. For a gradient, c += tiles' b."""
    from nntrain.layers.convolution.gathered import product

    places = _places(tiles.shape[1], c.shape[1], b.shape[1], gradient)
    product(tiles, places, b, c, add=gradient)


@lru_cache(256)
def _places(plane: int, rows: int, columns: int, transposed: bool) -> tuple[Array, ...]:
    steps = (plane, 1, rows) if transposed else (plane, columns, 1)
    sizes = zip((36, rows, columns), steps, strict=True)
    return tuple(step * np.arange(size, dtype=np.uint64) for size, step in sizes)


@kernel
def _turn(taps: Array, turned: Array, start: int, stop: int) -> None:
    """Half round, and from filters back to channels."""
    for tap in range(start, stop):
        for first in range(0, taps.shape[1], 16):  # In bands, so that both sides stay in the cache.
            for f in range(taps.shape[2]):
                for c in range(first, min(first + 16, taps.shape[1])):
                    turned[8 - tap, f, c] = taps[tap, c, f]
