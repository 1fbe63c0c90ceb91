"""Softmax and its logarithm, as loops over rows."""

from typing import Any

from nntrain.core.types import Array
from nntrain.engine import functions
from nntrain.engine.kernels import kernel
from nntrain.engine.primitives import copy, exp_of_logits, subtract_row_max
from nntrain.engine.twins.base import Space, TeamOwn, Twin
from nntrain.layers.base import Part


class SoftmaxTwin(Twin):
    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        own.team.rowwise(_softmax, (x, y))

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        own.team.rowwise(_softmax_gradient, (y, dy, dx))


class LogSoftmaxTwin(Twin):
    def prepare(self, *parts: Part) -> None:
        self.space = Space(scratch={"probabilities": self.input_shape})

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        own.team.rowwise(_log_softmax, (x, y, own.probabilities))

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        own.team.rowwise(_log_softmax_gradient, (own.probabilities, dy, dx))


@kernel
def _softmax(x: Array, y: Array) -> None:
    subtract_row_max(x, y)
    exp_of_logits(y.ravel())
    for row in range(len(y)):
        _normalize(y[row])


@kernel
def _log_softmax(x: Array, y: Array, probabilities: Array) -> None:
    subtract_row_max(x, y)
    copy(y.ravel(), probabilities.ravel())
    exp_of_logits(probabilities.ravel())
    for row in range(len(y)):
        log_total = functions.log(_normalize(probabilities[row]))
        for k in range(y.shape[1]):
            y[row, k] -= log_total


@kernel
def _normalize(values: Array) -> Any:
    """Divide the values by their sum, and return that sum."""
    total = values.dtype.type(0)
    for k in range(len(values)):
        total += values[k]
    for k in range(len(values)):
        values[k] /= total
    return total


@kernel
def _softmax_gradient(y: Array, dy: Array, dx: Array) -> None:
    for row in range(len(y)):
        total = y.dtype.type(0)
        for k in range(y.shape[1]):
            total += y[row, k] * dy[row, k]
        for k in range(y.shape[1]):
            dx[row, k] = y[row, k] * (dy[row, k] - total)


@kernel
def _log_softmax_gradient(probabilities: Array, dy: Array, dx: Array) -> None:
    for row in range(len(dy)):
        total = dy.dtype.type(0)
        for k in range(dy.shape[1]):
            total += dy[row, k]
        for k in range(dy.shape[1]):
            dx[row, k] = dy[row, k] - probabilities[row, k] * total
