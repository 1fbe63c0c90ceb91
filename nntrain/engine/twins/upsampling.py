"""The layers that enlarge an image."""

import math

import numpy as np

from nntrain.core.types import Array
from nntrain.engine.kernels import kernel
from nntrain.engine.primitives import clear, repeat, sum_rows
from nntrain.engine.twins.base import Space, TeamOwn, Twin
from nntrain.layers.base import Part
from nntrain.layers.dense import rows
from nntrain.layers.window import Axis


class UpsampleTwin(Twin):
    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        own.team.split(len(x), lambda _, some: _between_sizes(x[some], y[some], False))

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        own.team.split(len(x), lambda _, some: _between_sizes(dx[some], dy[some], True))


class ResizeTwin(Twin):
    """It mixes the columns and then the rows, and skips the matrices' many zeros."""

    def prepare(self, *parts: Part) -> None:
        self.space = Space(scratch={"half": (self.input_shape[0], *self.output_shape[1:])})

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        self._along(2, own.c, x, own.half, own)
        self._along(1, own.r, own.half, y, own)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        if own.needs_dx:
            self._along(1, own.r.T.copy(), dy, own.half, own)
            self._along(2, own.c.T.copy(), own.half, dx, own)

    def _along(self, axis: int, matrix: Array, given: Array, result: Array, own: TeamOwn) -> None:
        given, result = (
            a.reshape(math.prod(a.shape[:axis]), a.shape[axis], -1) for a in (given, result)
        )
        own.team.split(len(given), lambda _, some: _mix(matrix, given[some], result[some]))


@kernel
def _mix(matrix: Array, given: Array, result: Array) -> None:
    clear(result.ravel())
    for i in range(len(matrix)):
        for j in range(matrix.shape[1]):
            for n in range(len(given) if matrix[i, j] else 0):
                for k in range(given.shape[2]):
                    result[n, i, k] += matrix[i, j] * given[n, j, k]


class ConvTransposeTwin(Twin):
    """One product turns every pixel of x into a whole window of y, and those are then added up."""

    def prepare(self, *parts: Part) -> None:
        channels, *window = parts[0].plan.params["weight"].shape
        windows = (*self.input_shape[:2], math.prod(window))
        self.products = math.prod(windows) * channels
        line = (math.prod(self.output_shape[1:]),)
        self.space = Space(scratch={"windows": windows}, workspace={"line": line})

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        own.team.matmul(rows(x), own.weight.reshape(x.shape[-1], -1), rows(own.windows))
        repeat(own.bias, own.line)

        def spread(_: int, some: slice) -> None:
            repeat(own.line, y[some].ravel())
            _move_windows(
                own.windows[some].ravel(), y[some], own.window.rows, own.window.columns, False
            )

        own.team.split(len(x), spread)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        def gather(_: int, some: slice) -> None:
            clear(own.windows[some].ravel())
            _move_windows(
                own.windows[some].ravel(), dy[some], own.window.rows, own.window.columns, True
            )

        own.team.split(len(x), gather)
        sum_rows(dy.reshape(-1, len(own.line)), own.line)
        sum_rows(own.line.reshape(-1, len(own.bias)), own.grad.bias)
        dwindows, channels = rows(own.windows), x.shape[-1]
        own.team.matmul(rows(x).T, dwindows, own.grad.weight.reshape(channels, -1))
        if own.needs_dx:
            own.team.matmul(dwindows, own.weight.reshape(channels, -1).T, rows(dx))


@kernel
def _between_sizes(small: Array, large: Array, backward: bool) -> None:
    samples, height, width, channels = small.shape
    down, across = large.shape[1] // height, large.shape[2] // width
    if backward:
        clear(small.ravel())
    for n in range(samples):
        for i in range(height * down):
            for j in range(width * across):
                pixel, enlarged = small[n, i // down, j // across], large[n, i, j]
                for c in range(channels):
                    if backward:
                        pixel[c] += enlarged[c]
                    else:
                        enlarged[c] = pixel[c]


@kernel
def _move_windows(windows: Array, images: Array, down: Axis, across: Axis, backward: bool) -> None:
    """Add each window to its place in the images, or else copy it from there."""
    channels, flat, at = images.shape[3], images.ravel(), 0
    for line in range(len(images) * down.outputs):
        image, top = line // down.outputs, line % down.outputs * down.stride - down.before
        for j in range(across.outputs):
            left = j * across.stride - across.before
            start, stop = max(-left, 0), min(across.size, across.length - left)
            count = np.uint64(max(stop - start, 0) * channels)
            for row in range(top, top + down.size):
                if 0 <= row < down.length:
                    to = np.uint64(
                        ((image * down.length + row) * across.length + left + start) * channels
                    )
                    first = np.uint64(at + start * channels)
                    for c in range(count):
                        if backward:
                            windows[first + c] = flat[to + c]
                        else:
                            flat[to + c] += windows[first + c]
                at += across.size * channels
