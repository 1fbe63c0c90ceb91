"""Convolution in which each channel has one filter of its own."""

from functools import cached_property

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.engine.kernels import kernel
from nntrain.engine.primitives import clear, repeat, sum_rows
from nntrain.engine.twins.base import TeamOwn
from nntrain.engine.twins.convolution.padded import Padded

_VALUES_IN_RUN = 512


class Depthwise(Padded):
    """No matrix product is left, only loops over channels. To make those long, neighbouring pixels
    are taken as one run, against weights that are repeated for each of them.
    """

    @cached_property
    def pixels(self) -> int:
        """How many pixels make a run."""
        _, columns, channels = self.window
        most = max(1, _VALUES_IN_RUN // channels) if columns.stride == 1 else 1
        return max(count for count in range(1, most + 1) if columns.outputs % count == 0)

    @property
    def gradient_shape(self) -> Shape:
        taps, filters = super().gradient_shape
        return taps, self.pixels * filters

    def workspace(self) -> dict[str, Shape]:
        return {"repeated": self.gradient_shape}

    def prepare(self, own: TeamOwn, backward: bool) -> None:
        if backward:  # What forward left still holds.
            return
        for weight, run in zip(own.weight.reshape(-1, self.filters), own.repeated, strict=True):
            repeat(weight, run)

    def forward(self, x: Array, z: Array, own: TeamOwn, thread: int) -> None:
        _depthwise(self._pad(x, own, thread), own.repeated, *self._runs(z))

    def backward(
        self, x: Array, dz: Array, dx: Array, gradient: Array, own: TeamOwn, thread: int
    ) -> None:
        _depthwise_weights(self._pad(x, own, thread), gradient, *self._runs(dz))
        if own.needs_dx:
            with self._padded_gradient(dx, own, thread) as padded:
                _depthwise_inputs(padded, own.repeated, *self._runs(dz))

    def finish(self, gradient: Array, own: TeamOwn) -> None:
        runs = gradient.reshape(-1, self.pixels, self.filters)
        for run, total in zip(runs, own.grad.weight.reshape(-1, self.filters), strict=True):
            sum_rows(run, total)

    def _runs(self, z: Array) -> tuple[Array, Array, Array]:
        # A tape may keep this copy, since the corners never change.
        corners = np.ascontiguousarray(self.corners[: len(z), :: self.pixels]).ravel()
        return corners, self.taps, z.reshape(len(corners), -1)


@kernel
def _depthwise(padded: Array, weight: Array, corners: Array, taps: Array, z: Array) -> None:
    for run, corner in enumerate(corners):
        clear(z[run])
        for tap, offset in enumerate(taps):
            for c in range(np.uint64(z.shape[1])):
                z[run, c] += padded[corner + offset + c] * weight[tap, c]


@kernel
def _depthwise_weights(padded: Array, dw: Array, corners: Array, taps: Array, dz: Array) -> None:
    for run, corner in enumerate(corners):
        for tap, offset in enumerate(taps):
            for c in range(np.uint64(dz.shape[1])):
                dw[tap, c] += padded[corner + offset + c] * dz[run, c]


@kernel
def _depthwise_inputs(padded: Array, weight: Array, corners: Array, taps: Array, dz: Array) -> None:
    for run, corner in enumerate(corners):
        for tap, offset in enumerate(taps):
            for c in range(np.uint64(dz.shape[1])):
                padded[corner + offset + c] += weight[tap, c] * dz[run, c]
