"""Layer and RMS normalization, one row at a time, so that the row stays in the nearest cache."""

import numpy as np

from nntrain.core.types import Array
from nntrain.engine.kernels import kernel
from nntrain.engine.primitives import clear, sum_rows
from nntrain.engine.twins.base import Space, TeamOwn, Twin
from nntrain.layers.base import Part


class LayerNormTwin(Twin):
    centers = True

    def prepare(self, *parts: Part) -> None:
        *positions, width = self.input_shape
        self.space = Space(
            scratch={"moments": (*positions, 2)},
            per_thread={"dscales": (width,), "dshifts": (width,)},
        )

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        shift = own.shift if self.centers else np.zeros_like(own.scale)
        settings = own.scale, shift, self.layer.eps, self.centers
        own.team.rowwise(_normalize, (x, y, own.moments), *settings)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        matrices = [array.reshape(-1, array.shape[-1]) for array in (x, dy, dx, own.moments)]

        def work(thread: int, rows: slice) -> None:
            x, dy, dx, moments = (matrix[rows] for matrix in matrices)
            sums = own.dscales[thread], own.dshifts[thread]
            _gradients(x, dy, dx, moments, own.scale, *sums, self.centers)

        threads = own.team.split(len(matrices[0]), work)
        sum_rows(own.dscales[:threads], own.grad.scale)
        if self.centers:
            sum_rows(own.dshifts[:threads], own.grad.shift)


class RMSNormTwin(LayerNormTwin):
    """It is layer normalization with a mean and a shift of 0."""

    centers = False


@kernel
def _normalize(
    x: Array, y: Array, moments: Array, scale: Array, shift: Array, eps: float, centers: bool
) -> None:
    """Each row's mean, and one over its deviation, are kept in `moments`."""
    real, width = x.dtype.type, x.shape[1]
    for row in range(len(x)):
        total = squares = real(0)
        for k in range(width if centers else 0):
            total += x[row, k]
        mean = total / real(width)
        for k in range(width):
            squares += (x[row, k] - mean) * (x[row, k] - mean)
        inverse = real(1) / np.sqrt(squares / real(width) + real(eps))
        for k in range(width):
            y[row, k] = scale[k] * ((x[row, k] - mean) * inverse) + shift[k]
        moments[row, 0], moments[row, 1] = mean, inverse


@kernel
def _gradients(
    x: Array,
    dy: Array,
    dx: Array,
    moments: Array,
    scale: Array,
    dscale: Array,
    dshift: Array,
    centers: bool,
) -> None:
    real, width = x.dtype.type, x.shape[1]
    clear(dscale)
    clear(dshift)
    for row in range(len(x)):
        mean, inverse = moments[row, 0], moments[row, 1]
        plain = weighted = real(0)
        for k in range(width):
            normal, upstream = (x[row, k] - mean) * inverse, dy[row, k]
            dscale[k] += upstream * normal
            dshift[k] += upstream
            plain += scale[k] * upstream
            weighted += scale[k] * upstream * normal
        plain, weighted = plain / real(width) if centers else real(0), weighted / real(width)
        for k in range(width):
            normal = (x[row, k] - mean) * inverse
            dx[row, k] = (scale[k] * dy[row, k] - plain - normal * weighted) * inverse
