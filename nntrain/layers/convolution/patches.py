"""Convolution as its formula reads, on padded images."""

from functools import cached_property

import numpy as np

from nntrain.kernels import Array, Shape, kernel
from nntrain.layers.base import Own
from nntrain.layers.convolution.method import Method
from nntrain.primitives import clear, copy
from nntrain.products import multiply


class _Padded(Method):
    def scratch(self, images: int) -> dict[str, Shape]:
        rows, columns, channels = self.window
        sides = (max(axis.reach, axis.before + axis.length) for axis in (rows, columns))
        return {"padded": (images, *sides, channels)}

    @cached_property
    def corners(self) -> Array:
        """Where each window of a block starts in the flattened padded images."""
        rows, columns, channels = self.window
        _, height, width, _ = self.scratch(1)["padded"]
        image, i, j = np.ogrid[: self.block, : rows.outputs, : columns.outputs]
        pixels = (image * height + i * rows.stride) * width + j * columns.stride
        return np.asarray(pixels * channels, np.uint64).reshape(self.block, -1)

    @cached_property
    def taps(self) -> Array:
        """Where each of a window's pixels lies from its corner."""
        rows, columns, channels = self.window
        i, j = np.ogrid[: rows.size, : columns.size]
        pixels = i * rows.dilation * self.scratch(1)["padded"][2] + j * columns.dilation
        return np.asarray(pixels * channels, np.uint64).ravel()

    def _pad(self, x: Array, own: Own, thread: int) -> Array:
        padded = own.padded[thread, : len(x)]
        if padded.shape == x.shape:
            return x.ravel()
        clear(padded.ravel())
        _move_inside(x, padded, self.window.rows.before, self.window.columns.before, True)
        return np.asarray(padded.ravel())

    def _crop(self, dx: Array, own: Own, thread: int) -> None:
        padded = own.padded[thread, : len(dx)]
        _move_inside(dx, padded, self.window.rows.before, self.window.columns.before, False)


class Patches(_Padded):
    """With each window as a row of P: z = P W, dW = P' dz, and dP = dz W'. P is never formed."""

    def scratch(self, images: int) -> dict[str, Shape]:
        rows = images * self.outputs[0] * self.outputs[1]
        return super().scratch(images) | {"patches": (rows, self.gradient_shape[0])}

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

    def forward(self, x: Array, z: Array, own: Own, thread: int) -> None:
        from nntrain.layers.convolution.gathered import product  # It needs Numba, a slow import.

        places = self.firsts, self.corners[: len(x)].ravel(), self.columns
        product(self._pad(x, own, thread), places, self._by_group(own.weight), self._by_group(z))

    def backward(
        self, x: Array, dz: Array, dx: Array, gradient: Array, own: Own, thread: int
    ) -> None:
        from nntrain.layers.convolution.gathered import product

        corners, dz = self.corners[: len(x)].ravel(), self._by_group(dz)
        places = self.firsts, self.columns, corners
        product(self._pad(x, own, thread), places, dz, self._by_group(gradient), add=True)
        if own.needs_dx:
            padded, patches = (
                own.padded[thread, : len(x)].ravel(),
                own.patches[thread, : len(corners)],
            )
            clear(padded)
            for first, upstream, weight in zip(
                self.firsts, dz, self._by_group(own.weight), strict=True
            ):
                multiply(upstream, weight.T, patches)
                _add_patches(padded[first:], corners, self.taps, patches)
            self._crop(dx, own, thread)

    def _by_group(self, values: Array) -> Array:
        """A view as one matrix for each group, which splits the last axis."""
        return values.reshape(-1, self.groups, values.shape[-1] // self.groups).swapaxes(0, 1)


class Depthwise(_Padded):
    """Each channel has one filter of its own, which leaves no matrix product worth the name."""

    def forward(self, x: Array, z: Array, own: Own, thread: int) -> None:
        places = self.corners[: len(x)].ravel(), self.taps
        weight = own.weight.reshape(self.gradient_shape)
        _depthwise(self._pad(x, own, thread), *places, weight, z.reshape(-1, self.filters))

    def backward(
        self, x: Array, dz: Array, dx: Array, gradient: Array, own: Own, thread: int
    ) -> None:
        places, dz = (
            (self.corners[: len(x)].ravel(), self.taps),
            dz.reshape(-1, self.filters),
        )
        _depthwise_weights(self._pad(x, own, thread), *places, gradient, dz)
        if own.needs_dx:
            weight = own.weight.reshape(self.gradient_shape)
            _depthwise_inputs(own.padded[thread, : len(x)].ravel(), *places, weight, dz)
            self._crop(dx, own, thread)


@kernel
def _move_inside(images: Array, padded: Array, top: int, left: int, inward: bool) -> None:
    """Copy between the images and their place in `padded`."""
    count, height, width, channels = images.shape
    inner, outer, line = images.ravel(), padded.ravel(), width * channels
    for image in range(count):
        for row in range(height):
            at = (image * height + row) * line
            to = ((image * padded.shape[1] + top + row) * padded.shape[2] + left) * channels
            if inward:
                copy(inner[at : at + line], outer[to : to + line])
            else:
                copy(outer[to : to + line], inner[at : at + line])


@kernel
def _add_patches(padded: Array, corners: Array, taps: Array, patches: Array) -> None:
    flat, channels, at = patches.ravel(), np.uint64(patches.shape[1] // len(taps)), np.uint64(0)
    for corner in corners:
        for tap in taps:
            for c in range(channels):
                padded[corner + tap + c] += flat[at + c]
            at += channels


@kernel
def _depthwise(padded: Array, corners: Array, taps: Array, weight: Array, z: Array) -> None:
    for pixel, corner in enumerate(corners):
        for c in range(z.shape[1]):
            z[pixel, c] = 0
        for tap, offset in enumerate(taps):
            for c in range(np.uint64(z.shape[1])):
                z[pixel, c] += padded[corner + offset + c] * weight[tap, c]


@kernel
def _depthwise_weights(padded: Array, corners: Array, taps: Array, dw: Array, dz: Array) -> None:
    for pixel, corner in enumerate(corners):
        for tap, offset in enumerate(taps):
            for c in range(np.uint64(dz.shape[1])):
                dw[tap, c] += padded[corner + offset + c] * dz[pixel, c]


@kernel
def _depthwise_inputs(padded: Array, corners: Array, taps: Array, weight: Array, dz: Array) -> None:
    clear(padded)
    for pixel, corner in enumerate(corners):
        for tap, offset in enumerate(taps):
            for c in range(np.uint64(dz.shape[1])):
                padded[corner + offset + c] += weight[tap, c] * dz[pixel, c]
