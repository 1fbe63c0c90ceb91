"""Images with zeros around them, and where each window lies in those."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.engine.kernels import kernel
from nntrain.engine.primitives import clear, copy
from nntrain.engine.twins.base import TeamOwn
from nntrain.engine.twins.convolution.method import Method


class Padded(Method):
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

    def _pad(self, x: Array, own: TeamOwn, thread: int) -> Array:
        padded = own.padded[thread, : len(x)]
        if padded.shape == x.shape:
            return x.ravel()
        clear(padded.ravel())
        _move_inside(x, padded, self.window.rows.before, self.window.columns.before, True)
        return np.asarray(padded.ravel())

    @contextmanager
    def _padded_gradient(self, dx: Array, own: TeamOwn, thread: int) -> Iterator[Array]:
        """Flat zeros to add to, whose inside then becomes `dx`."""
        padded = own.padded[thread, : len(dx)]
        flat = (dx if padded.shape == dx.shape else padded).ravel()
        clear(flat)
        yield flat
        if padded.shape != dx.shape:
            _move_inside(dx, padded, self.window.rows.before, self.window.columns.before, False)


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
