"""The sparse layer, with loops that pass over the unused pairs."""

import numpy as np

from nntrain.core.types import Array
from nntrain.engine.kernels import kernel
from nntrain.engine.primitives import clear
from nntrain.engine.twins.base import TeamOwn, Twin


class SparseDenseTwin(Twin):
    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        own.team.rowwise(_gather, (x, y), own.weight)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        clear(own.grad.weight.ravel())
        _scatter(x, dy, own.grad.weight)
        if own.needs_dx:
            own.team.rowwise(_value_gradients, (x, dy, dx), own.weight)


@kernel
def _row_at(index: float, rows: int) -> int:
    if 0 <= index < rows:
        return int(index)
    return int(np.floor(index) % rows) if np.isfinite(index) else 0


@kernel
def _gather(x: Array, y: Array, weight: Array) -> None:
    for sample in range(len(x)):
        clear(y[sample])
        for k in range(0, x.shape[1], 2):
            value = x[sample, k + 1]
            if value != 0:
                row = _row_at(x[sample, k], len(weight))
                for unit in range(y.shape[1]):
                    y[sample, unit] += value * weight[row, unit]


@kernel
def _scatter(x: Array, dy: Array, dweight: Array) -> None:
    for sample in range(len(x)):
        for k in range(0, x.shape[1], 2):
            value = x[sample, k + 1]
            if value != 0:
                row = _row_at(x[sample, k], len(dweight))
                for unit in range(dy.shape[1]):
                    dweight[row, unit] += value * dy[sample, unit]


@kernel
def _value_gradients(x: Array, dy: Array, dx: Array, weight: Array) -> None:
    for sample in range(len(x)):
        for k in range(0, x.shape[1], 2):
            row, total = _row_at(x[sample, k], len(weight)), x.dtype.type(0)
            for unit in range(dy.shape[1]):
                total += dy[sample, unit] * weight[row, unit]
            dx[sample, k], dx[sample, k + 1] = 0, total
