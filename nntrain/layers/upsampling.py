"""Layers that enlarge an image, as in a decoder."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from nntrain.core.options import Size, height_and_width, option
from nntrain.core.types import Array, Shape
from nntrain.core.wording import spell_shape
from nntrain.layers.base import Graph, Layer, Own, Param, Plan
from nntrain.layers.convolution import pixels_at
from nntrain.layers.initializers import INIT_HELP, InitName, weights
from nntrain.layers.window import Window

_LONGEST_SIDE = 8192


class Upsample2d(Layer):
    """y[i, j] = x[i // size, j // size], from (height, width, channels) to a larger image."""

    size: Size = option(2, "How many times each pixel is repeated, down and across.")

    def plan(self, shape: Shape) -> Plan:
        height, width, channels = _image(shape)
        down, across = height_and_width(self.size)
        return Plan((height * down, width * across, channels))

    def forward(self, x: Array, y: Array, own: Own) -> None:
        down, across = height_and_width(self.size)
        y[...] = x.repeat(down, axis=1).repeat(across, axis=2)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """Each dx is the sum of dy over its copies."""
        (samples, height, width, channels), (down, across) = x.shape, height_and_width(self.size)
        dx[...] = dy.reshape(samples, height, down, width, across, channels).sum(axis=(2, 4))

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        for axis, size in enumerate(height_and_width(self.size)):
            x = onnx.Gather(x, np.arange(own.output_shape[axis]) // size, axis=axis + 1)
        return x

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({}, (3, 2, 2)), ({"size": [1, 3]}, (2, 3, 1))]


class Resize(Layer):
    """y = R x C^T for each channel, from (height, width, channels) to an image of `size`.

    R and C are fixed matrices that interpolate between rows and between columns. They use
    Lanczos's curve, which keeps an enlarged image sharp.
    """

    size: Size = option(..., "The new height and width.")

    def plan(self, shape: Shape) -> Plan:
        (*sides, channels), size = _image(shape), height_and_width(self.size)
        if max(size) > _LONGEST_SIDE:
            raise ValueError(f"has a side past {_LONGEST_SIDE:,}. Lower it.")
        r, c = (interpolation(old, new) for old, new in zip(sides, size, strict=True))
        return Plan((*size, channels), facts={"r": r, "c": c})

    def forward(self, x: Array, y: Array, own: Own) -> None:
        y[...] = np.einsum("ip,npqk,jq->nijk", own.r, x, own.c, optimize=True)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dx = R^T dy C."""
        dx[...] = np.einsum("ip,nijk,jq->npqk", own.r, dy, own.c, optimize=True)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        planes = onnx.Transpose(x, perm=[0, 3, 1, 2])
        return onnx.Transpose(onnx.MatMul(onnx.MatMul(own.r, planes), own.c.T), perm=[0, 2, 3, 1])

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({"size": [7, 3]}, (4, 6, 2))]


def lanczos(t: Array) -> Array:
    return np.where(t < 3, np.sinc(t) * np.sinc(t / 3), 0)


def interpolation(
    old: int, new: int, curve: Callable[[Array], Array] = lanczos, smooth: bool = True
) -> Array:
    """A (new, old) matrix. `curve` gives a point's weight from its distance, and is 0 from 3 on.

    With `smooth`, shrinking averages over all the points in between, and so skips none.
    """
    step = old / new
    reach = max(step, 1) if smooth else 1
    places = (np.arange(new)[:, None] + 0.5) * step - 0.5
    points = np.floor(places).astype(int) + np.arange(-int(3 * reach) - 1, int(3 * reach) + 3)
    shares = curve(np.abs(points - places) / reach)
    matrix = np.zeros((new, old), np.float32)
    # Points past an edge take the edge's value.
    where = np.arange(new)[:, None], points.clip(0, old - 1)
    np.add.at(matrix, where, shares / shares.sum(axis=1, keepdims=True))
    return matrix


class ConvTranspose2d(Layer):
    """x[i, j] W[:, p, q] is added to y[i stride + p, j stride + q], and y starts as b; from
    (height, width, channels) to (new height, new width, filters).

    It is conv2d with forward and backward exchanged. W is (channels, kernel, kernel, filters).
    """

    filters: int = option(..., "Output channels.", gt=0)
    kernel: Size = option(4, "The window that each pixel is spread over.")
    stride: Size = option(2, "The step between windows, and so how much the image grows.")
    padding: Literal["same", "valid"] = option(
        "same", "`same` crops, to give the input's size times the stride; `valid` does not crop."
    )
    init: InitName = option("he_uniform", INIT_HELP)

    def plan(self, shape: Shape) -> Plan:
        *sides, channels = _image(shape)
        kernel, stride = height_and_width(self.kernel), height_and_width(self.stride)
        output = [
            side * step if self.padding == "same" else (side - 1) * step + size
            for side, size, step in zip(sides, kernel, stride, strict=True)
        ]
        window = Window.over((*output, self.filters), 2, kernel, stride, 1, self.padding)
        terms = channels * max(1, kernel[0] * kernel[1] // (stride[0] * stride[1]))
        weight = weights((terms, self.filters), self.init)
        return Plan(
            window.inputs,
            params={
                "weight": replace(weight, shape=(channels, *kernel, self.filters)),
                "bias": Param((self.filters,)),
            },
            facts={"window": window},
        )

    def forward(self, x: Array, y: Array, own: Own) -> None:
        padded = own.window.pad(np.zeros_like(y))
        for p, q in np.ndindex(own.weight.shape[1:3]):
            pixels_at(p, q, padded, own.window)[...] += x @ own.weight[:, p, q]
        y[...] = own.window.unpad(padded) + own.bias

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """Each place (p, q) is a dense layer from x to some of y's pixels. So dW[:, p, q] = x^T dy
        over those pixels, and dx sums dy W[:, p, q]^T over the places: a convolution of dy.
        """
        padded, each_pixel = own.window.pad(dy), (0, 1, 2)
        own.grad.bias[...] = dy.sum(each_pixel)
        dx[...] = 0
        for p, q in np.ndindex(own.weight.shape[1:3]):
            dpixels = pixels_at(p, q, padded, own.window)
            own.grad.weight[:, p, q] = np.tensordot(x, dpixels, axes=(each_pixel, each_pixel))
            dx += dpixels @ own.weight[:, p, q].T

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        axes = own.window.rows, own.window.columns
        y = onnx.ConvTranspose(
            onnx.Transpose(x, perm=[0, 3, 1, 2]),
            own.weight.transpose(0, 3, 1, 2),
            own.bias,
            strides=[axis.stride for axis in axes],
            pads=[axis.before for axis in axes] + [axis.after for axis in axes],
            output_padding=[max(axis.length - axis.reach, 0) for axis in axes],
        )
        return onnx.Transpose(y, perm=[0, 2, 3, 1])

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        uneven = {"kernel": [1, 3], "stride": [2, 1]}
        return [
            ({"filters": 2}, (2, 3, 3)),
            ({"filters": 3, "kernel": 3, "padding": "valid"}, (3, 2, 2)),
            ({"filters": 1, **uneven}, (3, 2, 2)),
        ]


def _image(shape: Shape) -> tuple[int, int, int]:
    if len(shape) != 3:
        raise ValueError(
            f"needs height x width x channels, but gets {spell_shape(shape)}. "
            'Add "reshape" before it.'
        )
    return shape[0], shape[1], shape[2]
