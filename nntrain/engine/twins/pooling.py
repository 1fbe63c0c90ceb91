"""Pooling, as loops over each pixel's channels."""

from typing import Any

import numpy as np

from nntrain.core.types import Array
from nntrain.engine import primitives
from nntrain.engine.kernels import kernel
from nntrain.engine.twins.base import Space, TeamOwn, Twin, lengths_of
from nntrain.layers.base import Part
from nntrain.layers.window import Axis, Window


class MaxPoolTwin(Twin):
    """Forward notes which place in each window won, so that backward need not read x."""

    def prepare(self, *parts: Part) -> None:
        self.space = Space(scratch={"winner": self.output_shape})
        self.window = self.window_of(parts[0])

    def window_of(self, part: Part) -> Window:
        window: Window = part.plan.facts["window"]
        return window

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        own.team.split(
            len(x),
            lambda _, rows: max_pool(
                x[rows], y[rows], own.winner[rows], self.window, lengths_of(own)[rows]
            ),
        )

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        own.team.split(
            len(x), lambda _, rows: unpool(dy[rows], dx[rows], own.winner[rows], self.window)
        )


class AvgPoolTwin(Twin):
    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        self._between(False, x, y, own)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        self._between(True, dx, dy, own)

    def _between(self, backward: bool, large: Array, small: Array, own: TeamOwn) -> None:
        def work(_: int, rows: slice) -> None:
            lengths = lengths_of(own)[rows]
            _average(backward, large[rows].ravel(), small[rows].ravel(), lengths, *own.window)

        own.team.split(len(large), work)


class GlobalAvgPoolTwin(Twin):
    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        x, lengths = x.reshape(len(x), own.positions, -1), lengths_of(own)
        own.team.split(len(x), lambda _, rows: _channel_means(x[rows], y[rows], lengths[rows]))

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        dx, lengths = dx.reshape(len(x), own.positions, -1), lengths_of(own)
        own.team.split(len(x), lambda _, rows: _spread_evenly(dy[rows], dx[rows], lengths[rows]))


class GlobalMaxPoolTwin(MaxPoolTwin):
    """It is a max_pool1d whose window holds all the positions."""

    def window_of(self, part: Part) -> Window:
        positions = part.plan.facts["positions"]
        return Window(
            Axis(1, 1, 1, 1, 0, 1), Axis(positions, positions, 1, 1, 0, 1), part.plan.shape[0]
        )


def max_pool(x: Array, y: Array, winner: Array, window: Window, lengths: Array) -> None:
    if _in_fours(window):
        _max_of_four(x.ravel(), y.ravel(), winner.ravel(), *window)
    else:
        _max_pool(x.ravel(), y.ravel(), winner.ravel(), lengths, *window)


def unpool(dy: Array, dx: Array, winner: Array, window: Window) -> None:
    spread = _unpool_four if _in_fours(window) else _unpool
    spread(dy.ravel(), dx.ravel(), winner.ravel(), *window)


def _in_fours(window: Window) -> bool:
    """The usual case, 2x2 windows that tile the image, needs one loop where others need four."""
    rows, columns, _ = window
    return rows[1:3] == columns[1:3] == (2, 2) and rows.length % 2 == columns.length % 2 == 0


@kernel
def _covered(axis: Axis, position: int) -> tuple[int, int]:
    start = position * axis.stride - axis.before
    return max(start, 0), min(start + axis.size, axis.length)


@kernel
def _better(first: tuple[Any, Any], second: tuple[Any, Any]) -> tuple[Any, Any]:
    """Choose between two (value, place) pairs. The first wins a tie, and NaN beats all."""
    wins = (second[0] > first[0]) | (second[0] != second[0])
    return second[0] if wins else first[0], second[1] if wins else first[1]


# Positions are unsigned, which spares the inner loops a test for negative indices.
@kernel
def _max_pool(
    x: Array, y: Array, winner: Array, lengths: Array, rows: Axis, columns: Axis, channels: int
) -> None:
    for line in range(len(y) // (columns.outputs * channels)):
        image, (top, bottom) = line // rows.outputs, _covered(rows, line % rows.outputs)
        for column in range(columns.outputs):
            left, right = _covered(columns, column)
            right = min(right, lengths[image]) if len(lengths) else right
            to = np.uint64((line * columns.outputs + column) * channels)
            tap = x.dtype.type(0)
            for i in range(top, bottom):
                for j in range(left, right):
                    at = np.uint64(((image * rows.length + i) * columns.length + j) * channels)
                    for c in range(np.uint64(channels)):
                        value, best, won = x[at + c], y[to + c], winner[to + c]
                        held = (best if tap else value, won if tap else tap)
                        y[to + c], winner[to + c] = _better(held, (value, tap))
                    tap += x.dtype.type(1)


@kernel
def _unpool(dy: Array, dx: Array, winner: Array, rows: Axis, columns: Axis, channels: int) -> None:
    zero, size = dy.dtype.type(0), rows.length * columns.length * channels
    for line in range(len(dy) // (columns.outputs * channels)):
        image, (top, bottom) = line // rows.outputs, _covered(rows, line % rows.outputs)
        if line % rows.outputs == 0:
            for i in range(np.uint64(image * size), np.uint64((image + 1) * size)):
                dx[i] = zero
        for column in range(columns.outputs):
            left, right = _covered(columns, column)
            to = np.uint64((line * columns.outputs + column) * channels)
            tap = zero
            for i in range(top, bottom):
                for j in range(left, right):
                    at = np.uint64(((image * rows.length + i) * columns.length + j) * channels)
                    for c in range(np.uint64(channels)):
                        upstream = dy[to + c]
                        dx[at + c] += upstream if winner[to + c] == tap else zero
                    tap += dy.dtype.type(1)


@kernel
def _max_of_four(x: Array, y: Array, winner: Array, _: Axis, columns: Axis, channels: int) -> None:
    real, right, down = x.dtype.type, np.uint64(channels), np.uint64(columns.length * channels)
    for pixel in range(len(y) // channels):
        to = np.uint64(pixel * channels)
        at = to + to + np.uint64(pixel // columns.outputs) * down
        for c in range(right):
            above = _better((x[at + c], real(0)), (x[at + right + c], real(1)))
            below = _better((x[at + down + c], real(2)), (x[at + down + right + c], real(3)))
            y[to + c], winner[to + c] = _better(above, below)


@kernel
def _unpool_four(
    dy: Array, dx: Array, winner: Array, _: Axis, columns: Axis, channels: int
) -> None:
    real, right, down = dy.dtype.type, np.uint64(channels), np.uint64(columns.length * channels)
    for pixel in range(len(dy) // channels):
        to = np.uint64(pixel * channels)
        at = to + to + np.uint64(pixel // columns.outputs) * down
        for c in range(right):
            upstream, won = dy[to + c], winner[to + c]
            dx[at + c] = upstream if won == 0 else real(0)
            dx[at + right + c] = upstream if won == 1 else real(0)
            dx[at + down + c] = upstream if won == 2 else real(0)
            dx[at + down + right + c] = upstream if won == 3 else real(0)


@kernel
def _average(
    backward: bool,
    large: Array,
    small: Array,
    lengths: Array,
    rows: Axis,
    columns: Axis,
    channels: int,
) -> None:
    (large if backward else small)[:] = 0
    for line in range(len(small) // (columns.outputs * channels)):
        image, (top, bottom) = line // rows.outputs, _covered(rows, line % rows.outputs)
        for column in range(columns.outputs):
            left, right = _covered(columns, column)
            right = min(right, lengths[image]) if len(lengths) else right
            to = np.uint64((line * columns.outputs + column) * channels)
            share = large.dtype.type(1 / ((bottom - top) * (right - left)))
            for i in range(top, bottom):
                for j in range(left, right):
                    at = np.uint64(((image * rows.length + i) * columns.length + j) * channels)
                    if backward:
                        for c in range(np.uint64(channels)):
                            large[at + c] += share * small[to + c]
                    else:
                        for c in range(np.uint64(channels)):
                            small[to + c] += share * large[at + c]


@kernel
def _channel_means(x: Array, y: Array, lengths: Array) -> None:
    for row in range(len(x)):
        primitives.sum_rows(x[row], y[row])
        for c in range(x.shape[2]):
            y[row, c] /= lengths[row] if len(lengths) else x.shape[1]


@kernel
def _spread_evenly(dy: Array, dx: Array, lengths: Array) -> None:
    for row in range(len(dx)):
        share = dy.dtype.type(1 / (lengths[row] if len(lengths) else dx.shape[1]))
        for position in range(dx.shape[1]):
            for c in range(dx.shape[2]):
                dx[row, position, c] = share * dy[row, c]
