"""Embedding and positions, with a loop in place of NumPy's slow `add.at`."""

import numpy as np

from nntrain.core.types import Array
from nntrain.engine.kernels import kernel
from nntrain.engine.primitives import add, add_rows, add_to, clear, copy, move_columns, sum_rows
from nntrain.engine.twins.base import TeamOwn, Twin
from nntrain.layers.embedding import TokenError


class EmbeddingTwin(Twin):
    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        tokens, vectors = x.ravel(), y.reshape(x.size, -1)
        own.team.split(x.size, lambda _, some: _look_up(tokens[some], own.weight, vectors[some]))

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        clear(own.grad.weight.ravel())
        _add_by_token(x.ravel(), dy.reshape(x.size, -1), own.grad.weight)
        clear(dx.ravel())


class PositionsTwin(Twin):
    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        weight = own.weight[: x.shape[1]].ravel()
        own.team.rowwise(_add_to_each, [a.reshape(len(x), -1) for a in (x, y)], weight)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        clear(own.grad.weight.ravel())
        add_rows(dy.reshape(len(dy), -1), own.grad.weight[: x.shape[1]].ravel())
        own.team.elementwise(copy, (dy, dx))


class ClassTokenTwin(Twin):
    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        flat = [array.reshape(len(x), -1) for array in (x, y)]
        own.team.rowwise(_start_each_with, flat[1:], own.weight.ravel())
        own.team.rowwise(move_columns, flat, own.weight.size, True)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        flat = [array.reshape(len(x), -1) for array in (dx, dy)]
        sum_rows(dy[:, 0], own.grad.weight.ravel())
        own.team.rowwise(move_columns, flat, own.weight.size, False)


@kernel
def _start_each_with(y: Array, first: Array) -> None:
    for sample in range(len(y)):
        copy(first, y[sample, : len(first)])


@kernel
def _add_to_each(x: Array, y: Array, weight: Array) -> None:
    for sample in range(len(x)):
        add(x[sample], weight, y[sample])


@kernel
def _row_of(token: float, weight: Array) -> int:
    if not (0 <= token < len(weight) and token == np.floor(token)):
        raise TokenError(token, len(weight))
    return int(token)


@kernel
def _look_up(tokens: Array, weight: Array, vectors: Array) -> None:
    for position in range(len(tokens)):
        copy(weight[_row_of(tokens[position], weight)], vectors[position])


@kernel
def _add_by_token(tokens: Array, dy: Array, dweight: Array) -> None:
    for position in range(len(tokens)):
        add_to(dy[position], dweight[_row_of(tokens[position], dweight)])
