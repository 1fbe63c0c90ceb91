"""The convolution layers. They share a batch over threads, and go through it block by block."""

import math
from typing import Any, ClassVar

from pydantic import PositiveInt

from nntrain.core.options import Size, option
from nntrain.core.types import Array, Shape
from nntrain.engine.primitives import add_rows, clear, repeat, sum_rows
from nntrain.engine.tape import kernels_only
from nntrain.layers.base import Graph, Layer, Own, Param, Plan
from nntrain.layers.convolution.depthwise import Depthwise
from nntrain.layers.convolution.method import Method, blocks
from nntrain.layers.convolution.patches import Patches
from nntrain.layers.convolution.winograd import Winograd
from nntrain.layers.dense import add_bias, gate_and_add_rows
from nntrain.layers.initializers import INIT_HELP, InitName, weights
from nntrain.layers.pooling import MaxPool2d, max_pool, unpool
from nntrain.layers.window import PADDING_HELP, Padding, Window, export_window

_KERNEL_HELP = "The window."
_STRIDE_HELP = "The step between windows."
_DILATION_HELP = "The step between the values of one window."


class Conv2d(Layer):
    """y[i, j, f] = b[f] + sum(x[i + p, j + q, c] W[p, q, c, f]) over the window's p, q and the
    channels c; from (height, width, channels) to (height', width', filters).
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

    def fused(self) -> tuple[bool, MaxPool2d | None]:
        """Whether relu, and which pooling, is applied to each block while it is in the cache."""
        return False, None

    def plan(self, shape: Shape) -> Plan:
        window = Window.over(
            shape, self.axes, self.kernel, self.stride, self.dilation, self.padding
        )
        if window.channels % self.groups or self.filters % self.groups:
            raise ValueError(
                f"needs groups that divide both its {window.channels} input channels and its "
                f"{self.filters} filters, but has {self.groups}."
            )
        kind: type[Method] = Patches
        if Winograd.suits(window, self.filters, self.groups):
            kind = Winograd
        elif window.channels == self.groups == self.filters > 1:
            kind = Depthwise
        method = kind(window, self.filters, self.groups)
        relu, pool = self.fused()
        pooling = pool.window(method.outputs) if pool else None
        output = (*(pooling or window).outputs[-self.axes :], self.filters)
        size = (window.rows.size, window.columns.size)[-self.axes :]
        weight = weights((*size, window.channels // self.groups, self.filters), self.init)
        line = math.prod(output[-2:])
        return Plan(
            output,
            params={"weight": weight, "bias": Param((self.filters,))},
            scratch={"winner": output} if pool else {},
            workspace={"bias_line": (line,), **method.workspace()},
            per_thread={
                "z": (method.block * bool(pool), *method.outputs),
                "passed": (method.block * relu, *output),
                "bias_sums": (line,),
                "weight_sums": method.gradient_shape,
                **method.scratch(method.block),
            },
            facts={"method": method, "relu": relu, "pooling": pooling},
            products=math.prod(window.outputs) * math.prod(weight.shape),
        )

    @kernels_only
    def forward(self, x: Array, y: Array, own: Own) -> None:
        method = own.method
        x = x.reshape(-1, *method.window.inputs)
        bias = own.bias_line
        repeat(own.bias, bias)
        method.prepare(own, backward=False)

        def work(thread: int, share: slice) -> None:
            for block in blocks(share, method.block):
                images, result = x[block], y[block]
                z = own.z[thread, : len(images)] if own.pooling else result
                method.forward(images, z.reshape(-1, *method.outputs), own, thread)
                if own.pooling:  # Pooling first is the same, and leaves less for bias and relu.
                    max_pool(z, result, own.winner[block], own.pooling)
                add_bias(result.reshape(-1, len(bias)), bias, own.relu)

        own.team.split(len(x), work)

    @kernels_only
    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """db = sum(dy), dW[p, q, c, f] = sum(x[i + p, j + q, c] dy[i, j, f]), and each dy[i, j, f]
        adds W[p, q, c, f] dy[i, j, f] to dx[i + p, j + q, c].
        """
        method, lines = own.method, (-1, own.bias_line.size)
        x, dx = x.reshape(-1, *method.window.inputs), dx.reshape(-1, *method.window.inputs)
        method.prepare(own, backward=True)

        def work(thread: int, share: slice) -> None:
            bias_sums, weight_sums = own.bias_sums[thread], own.weight_sums[thread]
            clear(bias_sums)
            clear(weight_sums.ravel())
            for block in blocks(share, method.block):
                dz = dy[block]
                if own.relu:
                    given, dz = dz.reshape(lines), own.passed[thread, : len(dz)]
                    gate_and_add_rows(y[block].reshape(lines), given, dz.reshape(lines), bias_sums)
                else:
                    add_rows(dz.reshape(lines), bias_sums)
                if own.pooling:
                    pooled, dz = dz, own.z[thread, : len(dz)]
                    unpool(pooled, dz, own.winner[block], own.pooling)
                dz = dz.reshape(-1, *method.outputs)
                method.backward(x[block], dz, dx[block], weight_sums, own, thread)

        threads = own.team.split(len(x), work)
        for sums in own.bias_sums, own.weight_sums:
            own.team.add_up([part.ravel() for part in sums[1:threads]], sums[0].ravel())
        sum_rows(own.bias_sums[0].reshape(-1, self.filters), own.grad.bias)
        method.finish(own.weight_sums[0].ravel(), own)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        rows, columns, _ = window = own.method.window
        weight = own.weight.reshape(rows.size, columns.size, -1, self.filters).transpose(3, 2, 0, 1)
        settings = {"dilations": [rows.dilation, columns.dilation], "group": self.groups}
        return export_window(onnx.Conv, x, window, own, onnx, weight, own.bias, **settings)

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [
            ({"filters": 3}, (5, 4, 2)),
            (
                {"filters": 4, "kernel": [2, 3], "stride": 2, "dilation": [2, 1], "groups": 2},
                (5, 6, 4),
            ),
            ({"filters": 3, "groups": 3, "padding": "valid"}, (5, 4, 3)),
            ({"filters": 9}, (7, 6, 8)),
            ({"filters": 8, "kernel": 5}, (4, 5, 9)),
        ]


class FusedConv2d(Conv2d):
    """conv2d with the relu and the max_pool2d that follow it, in either order."""

    listed = False

    relu: bool = False
    pool: MaxPool2d | None = None

    def fused(self) -> tuple[bool, MaxPool2d | None]:
        return self.relu, self.pool


class Conv1d(Conv2d):
    """y[i, f] = b[f] + sum(x[i + p, c] W[p, c, f]) over the window's p and the channels c; from
    (length, channels) to (length', filters).
    """

    axes = 1

    kernel: PositiveInt = option(3, _KERNEL_HELP)
    stride: PositiveInt = option(1, _STRIDE_HELP)
    dilation: PositiveInt = option(1, _DILATION_HELP)

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({"filters": 3}, (7, 2)), ({"filters": 2, "stride": 2, "padding": "valid"}, (8,))]
