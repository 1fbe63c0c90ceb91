"""Layers that shrink an image or a sequence, one channel at a time."""

import math
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveInt

from nntrain.core.options import Size, option
from nntrain.core.types import Array, Shape
from nntrain.core.wording import spell_shape
from nntrain.engine import primitives
from nntrain.engine.kernels import kernel
from nntrain.engine.tape import kernels_only
from nntrain.layers.base import Graph, Layer, Own, Plan
from nntrain.layers.window import PADDING_HELP, Axis, Padding, Window, export_window

_SIZE_HELP = "The window."
_STRIDE_HELP = "The step between windows. By default their size, so that they do not overlap."


class _Pool(Layer):
    axes: ClassVar[int] = 2

    size: Size = option(2, _SIZE_HELP)
    stride: Size | None = option(None, _STRIDE_HELP)
    padding: Padding = option("valid", PADDING_HELP)

    def window(self, shape: Shape) -> Window:
        return Window.over(shape, self.axes, self.size, self.stride or self.size, 1, self.padding)

    def plan(self, shape: Shape) -> Plan:
        window = self.window(shape)
        return Plan((*window.outputs[-self.axes :], *shape[self.axes :]), facts={"window": window})

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        shape = (5, 7, 3)[-cls.axes - 1 :]
        return [({}, shape), ({"size": 3, "stride": 2, "padding": "same"}, shape)]


class MaxPool2d(_Pool):
    """y = the largest x in each window, from (height, width, channels) to a smaller image."""

    def plan(self, shape: Shape) -> Plan:
        plan = super().plan(shape)
        return Plan(plan.shape, scratch={"winner": plan.shape}, facts=plan.facts)

    @kernels_only
    def forward(self, x: Array, y: Array, own: Own) -> None:
        own.team.split(
            len(x), lambda _, rows: max_pool(x[rows], y[rows], own.winner[rows], own.window)
        )

    @kernels_only
    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """Each dy goes to the x that won its window; in a tie, to the first."""
        own.team.split(
            len(x), lambda _, rows: unpool(dy[rows], dx[rows], own.winner[rows], own.window)
        )

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return export_window(onnx.MaxPool, x, own.window, own, onnx)


class MaxPool1d(MaxPool2d):
    """y = the largest x in each window, from (length, channels) to a shorter sequence."""

    axes = 1

    size: PositiveInt = option(2, _SIZE_HELP)
    stride: PositiveInt | None = option(None, _STRIDE_HELP)


class AvgPool2d(_Pool):
    """y = the mean x in each window, from (height, width, channels) to a smaller image.

    Padding is left out of the mean.
    """

    @kernels_only
    def forward(self, x: Array, y: Array, own: Own) -> None:
        own.team.split(
            len(x), lambda _, rows: _average(False, x[rows].ravel(), y[rows].ravel(), *own.window)
        )

    @kernels_only
    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """Each dy is shared evenly over its window."""
        own.team.split(
            len(x), lambda _, rows: _average(True, dx[rows].ravel(), dy[rows].ravel(), *own.window)
        )

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return export_window(onnx.AveragePool, x, own.window, own, onnx)


class AvgPool1d(AvgPool2d):
    """y = the mean x in each window, from (length, channels) to a shorter sequence."""

    axes = 1

    size: PositiveInt = option(2, _SIZE_HELP)
    stride: PositiveInt | None = option(None, _STRIDE_HELP)


class GlobalAvgPool(Layer):
    """y = each channel's mean, from (..., channels) to (channels,)."""

    def plan(self, shape: Shape) -> Plan:
        if len(shape) < 2:
            raise ValueError(
                f"needs an image or a sequence, but gets {spell_shape(shape)}. Remove it."
            )
        return Plan(shape[-1:], facts={"positions": math.prod(shape[:-1])})

    @kernels_only
    def forward(self, x: Array, y: Array, own: Own) -> None:
        x = x.reshape(len(x), own.positions, -1)
        own.team.split(len(x), lambda _, rows: _channel_means(x[rows], y[rows]))

    @kernels_only
    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dx = dy / positions."""
        dx = dx.reshape(len(x), own.positions, -1)
        own.team.split(len(x), lambda _, rows: _spread_evenly(dy[rows], dx[rows]))

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        flat = onnx.Reshape(x, [-1, own.positions, *own.output_shape])
        return onnx.ReduceMean(flat, [1], keepdims=0)

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({}, (5, 4, 3)), ({}, (6, 2))]


def max_pool(x: Array, y: Array, winner: Array, window: Window) -> None:
    pool = _max_of_four if _in_fours(window) else _max_pool
    pool(x.ravel(), y.ravel(), winner.ravel(), *window)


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
    """Of two (value, tap) pairs. The first wins a tie, and NaN beats all."""
    wins = (second[0] > first[0]) | (second[0] != second[0])
    return second[0] if wins else first[0], second[1] if wins else first[1]


# Positions are unsigned, which spares the inner loops a test for negative indices.
@kernel
def _max_pool(x: Array, y: Array, winner: Array, rows: Axis, columns: Axis, channels: int) -> None:
    for line in range(len(y) // (columns.outputs * channels)):
        image, (top, bottom) = line // rows.outputs, _covered(rows, line % rows.outputs)
        for column in range(columns.outputs):
            left, right = _covered(columns, column)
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
    backward: bool, large: Array, small: Array, rows: Axis, columns: Axis, channels: int
) -> None:
    (large if backward else small)[:] = 0
    for line in range(len(small) // (columns.outputs * channels)):
        image, (top, bottom) = line // rows.outputs, _covered(rows, line % rows.outputs)
        for column in range(columns.outputs):
            left, right = _covered(columns, column)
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
def _channel_means(x: Array, y: Array) -> None:
    for row in range(len(x)):
        primitives.sum_rows(x[row], y[row])
        for c in range(x.shape[2]):
            y[row, c] /= x.shape[1]


@kernel
def _spread_evenly(dy: Array, dx: Array) -> None:
    share = dy.dtype.type(1 / dx.shape[1])
    for row in range(len(dx)):
        for position in range(dx.shape[1]):
            for c in range(dx.shape[2]):
                dx[row, position, c] = share * dy[row, c]
