"""Layers that shrink an image or a sequence, one channel at a time."""

import math
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveInt

from nntrain.core.options import Size, option
from nntrain.core.types import Array, Shape
from nntrain.core.wording import spell_shape
from nntrain.layers.base import Graph, Layer, Own, Plan
from nntrain.layers.steps import export_real_steps, real_steps
from nntrain.layers.window import PADDING_HELP, Padding, Window, export_window, shortened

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

    def output_lengths(self, lengths: Array, plan: Plan, shape: Shape) -> Array | None:
        return shortened(lengths, plan.facts["window"], self.padding) if self.axes == 1 else None

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        shape = (6, 7, 3)[-cls.axes - 1 :]
        return [({}, shape), ({"size": 3, "stride": 2, "padding": "same"}, shape)]


class MaxPool2d(_Pool):
    """y = the largest x in each window, from (height, width, channels) to a smaller image."""

    def forward(self, x: Array, y: Array, own: Own) -> None:
        y[...] = (
            _windows(_without_padding(x, own), own.window, -np.inf).max(axis=-1).reshape(y.shape)
        )

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """Each dy goes to the x that was largest in its window; in a tie, to the first."""
        windows = _windows(_without_padding(x, own), own.window, -np.inf)
        is_largest = np.arange(windows.shape[-1]) == windows.argmax(axis=-1, keepdims=True)
        dwindows = is_largest * dy.reshape(*windows.shape[:-1], 1)
        dx[...] = _add_back(dwindows, own.window).reshape(dx.shape)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        if real := export_real_steps(own.window.columns.length, own, onnx):
            x = onnx.Where(onnx.Unsqueeze(real, [2]), x, -math.inf)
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

    def forward(self, x: Array, y: Array, own: Own) -> None:
        y[...] = (_windows(x, own.window) * _shares(x, own)).sum(axis=-1).reshape(y.shape)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """Each dy is shared evenly over its window."""
        dwindows = _shares(x, own) * dy.reshape(len(dy), *own.window.outputs, -1, 1)
        dx[...] = _add_back(dwindows, own.window).reshape(dx.shape)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        y = export_window(onnx.AveragePool, x, own.window, own, onnx)
        if real := export_real_steps(own.window.columns.length, own, onnx):
            ones = onnx.Expand(onnx.Unsqueeze(onnx.Cast(real, to=np.float32), [2]), onnx.Shape(x))
            y = onnx.Div(y, export_window(onnx.AveragePool, ones, own.window, own, onnx))
        return y


class AvgPool1d(AvgPool2d):
    """y = the mean x in each window, from (length, channels) to a shorter sequence."""

    axes = 1

    size: PositiveInt = option(2, _SIZE_HELP)
    stride: PositiveInt | None = option(None, _STRIDE_HELP)


class _GlobalPool(Layer):
    def plan(self, shape: Shape) -> Plan:
        if len(shape) < 2:
            raise ValueError(
                f"needs an image or a sequence, but gets {spell_shape(shape)}. Remove it."
            )
        return Plan(shape[-1:], facts={"positions": math.prod(shape[:-1])})

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({}, (4, 6, 3)), ({}, (6, 2))]


class GlobalAvgPool(_GlobalPool):
    """y = each channel's mean over the pixels or the real steps, from (..., channels) to
    (channels,).
    """

    def forward(self, x: Array, y: Array, own: Own) -> None:
        y[...] = x.reshape(len(x), own.positions, -1).sum(axis=1) / self._counts(own)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dx = dy / positions, at every position."""
        dx[...] = np.repeat(dy / self._counts(own), own.positions, axis=0).reshape(dx.shape)

    def _counts(self, own: Own) -> Any:
        return own.positions if own.lengths is None else own.lengths[:, None]

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        flat = onnx.Reshape(x, [-1, own.positions, *own.output_shape])
        if (lengths := onnx.lengths(own)) is None:
            return onnx.ReduceMean(flat, [1], keepdims=0)
        counts = onnx.Unsqueeze(onnx.Cast(lengths, to=np.float32), [1])
        return onnx.Div(onnx.ReduceSum(flat, [1], keepdims=0), counts)


class GlobalMaxPool(_GlobalPool):
    """y = each channel's largest x over the pixels or the real steps, from (..., channels) to
    (channels,).
    """

    def forward(self, x: Array, y: Array, own: Own) -> None:
        y[...] = self._candidates(x, own).max(axis=1)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """Each dy goes to the x that was largest; in a tie, to the first."""
        largest = self._candidates(x, own).argmax(axis=1, keepdims=True)
        is_largest = np.arange(own.positions)[:, None] == largest
        dx[...] = (is_largest * dy[:, None]).reshape(dx.shape)

    def _candidates(self, x: Array, own: Own) -> Array:
        return _without_padding(x, own).reshape(len(x), own.positions, -1)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        flat = onnx.Reshape(x, [-1, own.positions, *own.output_shape])
        if real := export_real_steps(own.positions, own, onnx):
            flat = onnx.Where(onnx.Unsqueeze(real, [2]), flat, -math.inf)
        return onnx.ReduceMax(flat, [1], keepdims=0)


def _windows(x: Array, window: Window, padding: float = 0) -> Array:
    """Each window's values along a new last axis: (samples, rows, columns, channels, values)."""
    return np.stack(_views(window.pad(x, padding), window), axis=-1)


def _add_back(dwindows: Array, window: Window) -> Array:
    """The gradient of `_windows`: each value is added to the place that it was taken from."""
    padded = window.pad(np.zeros((len(dwindows), *window.inputs)))
    for index, view in enumerate(_views(padded, window)):
        view += dwindows[..., index]
    return window.unpad(padded)


def _views(padded: Array, window: Window) -> list[Array]:
    """For each place (p, q) in a window, a view of that place in all the windows."""
    rows, columns, _ = window
    return [
        padded[:, p :: rows.stride, q :: columns.stride][:, : rows.outputs, : columns.outputs]
        for p, q in np.ndindex(rows.size, columns.size)
    ]


def _without_padding(x: Array, own: Own) -> Array:
    """x with -inf in a sequence's padding, where no maximum will take it."""
    return x if own.lengths is None else np.where(real_steps(x, own)[..., None], x, -np.inf)


def _shares(x: Array, own: Own) -> Array:
    """Each value's weight in its window's mean. Padding has none."""
    real = (
        np.ones(own.window.inputs)
        if own.lengths is None
        else np.ones_like(x) * real_steps(x, own)[..., None]
    )
    inside = _windows(real, own.window)
    return np.asarray(inside / np.maximum(inside.sum(axis=-1, keepdims=True), 1))
