"""Convolution over images and sequences."""

from copy import copy
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveInt

from nntrain.core.options import Size, option
from nntrain.core.types import Array, Shape
from nntrain.layers.base import Graph, Layer, Own, Param, Plan
from nntrain.layers.initializers import INIT_HELP, InitName, weights
from nntrain.layers.window import PADDING_HELP, Padding, Window, export_window, shortened

_KERNEL_HELP = "The window."
_STRIDE_HELP = "The step between windows."
_DILATION_HELP = "The step between the values of one window."


class Conv2d(Layer):
    """y[i, j] = b + the sum over (p, q) of x[i stride + p dilation, j stride + q dilation] W[p, q];
    from (height, width, channels) to (new height, new width, filters).

    (p, q) is a place in the window. Each x[i, j] is a pixel's channels, and each W[p, q] is a
    matrix of (channels / groups, filters). With `padding: same`, x has just enough zeros around it
    to give ceil(height / stride) rows, half above and the rest below; and likewise for columns.
    """

    axes: ClassVar[int] = 2

    filters: int = option(..., "Output channels.", gt=0)
    kernel: Size = option(3, _KERNEL_HELP)
    stride: Size = option(1, _STRIDE_HELP)
    padding: Padding = option("same", PADDING_HELP)
    dilation: Size = option(1, _DILATION_HELP)
    groups: int = option(
        1, "Sets of channels that are convolved apart. One for each channel is depthwise.", gt=0
    )
    init: InitName = option("he_uniform", INIT_HELP)

    def plan(self, shape: Shape) -> Plan:
        window = Window.over(
            shape, self.axes, self.kernel, self.stride, self.dilation, self.padding
        )
        if window.channels % self.groups or self.filters % self.groups:
            raise ValueError(
                f"needs groups that divide both its {window.channels} input channels and its "
                f"{self.filters} filters, but has {self.groups}."
            )
        size = (window.rows.size, window.columns.size)[-self.axes :]
        weight = weights((*size, window.channels // self.groups, self.filters), self.init)
        return Plan(
            (*window.outputs[-self.axes :], self.filters),
            params={"weight": weight, "bias": Param((self.filters,))},
            facts={"window": window},
        )

    def forward(self, x: Array, y: Array, own: Own) -> None:
        padded = own.window.pad(x)
        y[...] = own.bias
        for p, q in np.ndindex(own.weight.shape[:2]):
            pixels = pixels_at(p, q, padded, own.window)
            for c, f in self._groups(own):
                y[..., f] += pixels[..., c] @ own.weight[p, q, :, f]

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """Each place (p, q) is a dense layer that all pixels share. So dW[p, q] = x^T dy, summed
        over samples and pixels, and dy W[p, q]^T is added to the dx of the pixels that were read.
        """
        padded = own.window.pad(x)
        dpadded = np.zeros_like(padded)
        each_pixel = (0, 1, 2)
        own.grad.bias[...] = dy.sum(each_pixel)
        for p, q in np.ndindex(own.weight.shape[:2]):
            pixels, dpixels = (
                pixels_at(p, q, padded, own.window),
                pixels_at(p, q, dpadded, own.window),
            )
            for c, f in self._groups(own):
                dw = np.tensordot(pixels[..., c], dy[..., f], axes=(each_pixel, each_pixel))
                own.grad.weight[p, q, :, f] = dw
                dpixels[..., c] += dy[..., f] @ own.weight[p, q, :, f].T
        dx[...] = own.window.unpad(dpadded).reshape(dx.shape)  # x may have no channel axis.

    def _groups(self, own: Own) -> list[tuple[slice, slice]]:
        """Each group's channels and its filters. With one group, those are all of them."""
        c, f = own.window.channels // self.groups, self.filters // self.groups
        return [(slice(g * c, (g + 1) * c), slice(g * f, (g + 1) * f)) for g in range(self.groups)]

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        rows, columns, _ = own.window
        weight = own.weight.reshape(rows.size, columns.size, -1, self.filters).transpose(3, 2, 0, 1)
        settings = {"dilations": [rows.dilation, columns.dilation], "group": self.groups}
        return export_window(onnx.Conv, x, own.window, own, onnx, weight, own.bias, **settings)

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        uneven = {"kernel": [2, 3], "stride": 2, "dilation": [2, 1]}
        return [
            ({"filters": 3}, (6, 4, 2)),
            ({"filters": 4, "groups": 2, **uneven}, (7, 6, 4)),
            ({"filters": 3, "groups": 3, "padding": "valid"}, (6, 4, 3)),
            ({"filters": 9}, (7, 6, 8)),
            ({"filters": 2, "stride": 2, "padding": 1}, (6, 4, 3)),
            ({"filters": 8, "kernel": 5}, (4, 6, 9)),
        ]


def pixels_at(p: int, q: int, images: Array, window: Window) -> Array:
    """A view whose pixel [i, j] is the images' [i stride + p dilation, j stride + q dilation]."""
    rows, columns = window.rows, window.columns
    view = images[:, p * rows.dilation :: rows.stride, q * columns.dilation :: columns.stride]
    return view[:, : rows.outputs, : columns.outputs]


class Conv1d(Conv2d):
    """y[i] = b + the sum over p of x[i stride + p dilation] W[p]; from (length, channels) to
    (new length, filters).

    It is conv2d on an image of one row.
    """

    axes = 1

    kernel: PositiveInt = option(3, _KERNEL_HELP)
    stride: PositiveInt = option(1, _STRIDE_HELP)
    dilation: PositiveInt = option(1, _DILATION_HELP)

    def output_lengths(self, lengths: Array, plan: Plan, shape: Shape) -> Array:
        return shortened(lengths, plan.facts["window"], self.padding)

    def forward(self, x: Array, y: Array, own: Own) -> None:
        super().forward(x[:, None], y[:, None], _with_one_row(own))

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        super().backward(x[:, None], y[:, None], dy[:, None], dx[:, None], _with_one_row(own))

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({"filters": 3}, (7, 2)), ({"filters": 2, "stride": 2, "padding": "valid"}, (8,))]


def _with_one_row(own: Own) -> Own:
    """The same arrays, with the weights viewed as a window of height 1."""
    viewed = copy(own)
    viewed.weight = own.weight[None]
    viewed.grad = SimpleNamespace(weight=own.grad.weight[None], bias=own.grad.bias)
    return viewed
