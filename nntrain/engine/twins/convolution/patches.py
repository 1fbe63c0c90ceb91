"""Convolution as its formula reads, on padded images."""

import math
from functools import cached_property

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.engine.kernels import kernel
from nntrain.engine.products import multiply
from nntrain.engine.twins.base import TeamOwn
from nntrain.engine.twins.convolution.method import BLOCK_VALUES, blocks
from nntrain.engine.twins.convolution.padded import Padded

_FEWEST_PATCHES = 256  # In a product, since each one copies the weights.


class Patches(Padded):
    """With each window as a row of P: z = P W, dW = P' dz, and dP = dz W'. P is never formed."""

    def scratch(self, images: int) -> dict[str, Shape]:
        columns = self.gradient_shape[0]
        most = max(_FEWEST_PATCHES, BLOCK_VALUES // columns)
        rows = min(images * self.outputs[0] * self.outputs[1], most)
        return super().scratch(images) | {"patches": (rows, columns)}

    @cached_property
    def block(self) -> int:
        """Each block copies all the weights, so with many filters it must hold more pixels."""
        return max(super().block, self.filters // self.groups // math.prod(self.window.outputs))

    @property
    def is_dense(self) -> bool:
        """Whether each window is one pixel of x, so that P is x."""
        return len(self.taps) == self.groups == 1 and self.window.outputs == self.window.inputs[:2]

    @cached_property
    def firsts(self) -> Array:
        """Each group's first channel."""
        return np.arange(
            0, self.window.channels, self.window.channels // self.groups, dtype=np.uint64
        )

    @cached_property
    def columns(self) -> Array:
        """Where the values of a row of P lie from its window's corner."""
        channels = np.arange(self.window.channels // self.groups, dtype=np.uint64)
        return np.add.outer(self.taps, channels).ravel()

    def forward(self, x: Array, z: Array, own: TeamOwn, thread: int) -> None:
        from nntrain.engine.twins.convolution.gathered import (
            product,  # It needs Numba, a slow import.
        )

        if self.is_dense:
            multiply(
                x.reshape(-1, x.shape[-1]), self._by_group(own.weight)[0], self._by_group(z)[0]
            )
            return
        places = self.firsts, self.corners[: len(x)].ravel(), self.columns
        product(self._pad(x, own, thread), places, self._by_group(own.weight), self._by_group(z))

    def backward(
        self, x: Array, dz: Array, dx: Array, gradient: Array, own: TeamOwn, thread: int
    ) -> None:
        from nntrain.engine.twins.convolution.gathered import product

        corners, dz = self.corners[: len(x)].ravel(), self._by_group(dz)
        places = self.firsts, self.columns, corners
        product(self._pad(x, own, thread), places, dz, self._by_group(gradient), add=True)
        if not own.needs_dx:
            return
        room, weights = own.patches[thread], self._by_group(own.weight)
        if self.is_dense:
            multiply(dz[0], weights[0].T, dx.reshape(len(corners), -1))
            return
        with self._padded_gradient(dx, own, thread) as padded:
            for first, upstream, weight in zip(self.firsts, dz, weights, strict=True):
                for some in blocks(slice(0, len(corners)), len(room)):
                    patches = room[: some.stop - some.start]
                    multiply(upstream[some], weight.T, patches)
                    _add_patches(padded[first:], corners[some], self.taps, patches)

    def _by_group(self, values: Array) -> Array:
        """A view as one matrix for each group, which splits the last axis."""
        return values.reshape(-1, self.groups, values.shape[-1] // self.groups).swapaxes(0, 1)


@kernel
def _add_patches(padded: Array, corners: Array, taps: Array, patches: Array) -> None:
    flat, channels, at = patches.ravel(), np.uint64(patches.shape[1] // len(taps)), np.uint64(0)
    for corner in corners:
        for tap in taps:
            for c in range(channels):
                padded[corner + tap + c] += flat[at + c]
            at += channels
