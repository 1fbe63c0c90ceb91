"""Convolution that shares a batch over threads, and goes through it block by block."""

import math

from nntrain.core.types import Array
from nntrain.engine.primitives import (
    add_bias,
    add_rows,
    clear,
    relu_and_bias_gradient,
    repeat,
    sum_rows,
)
from nntrain.engine.twins.base import Space, TeamOwn, Twin, lengths_of
from nntrain.engine.twins.convolution.depthwise import Depthwise
from nntrain.engine.twins.convolution.method import Method, blocks
from nntrain.engine.twins.convolution.patches import Patches
from nntrain.engine.twins.convolution.winograd import Winograd
from nntrain.engine.twins.pooling import max_pool, unpool
from nntrain.layers import MaxPool2d, ReLU
from nntrain.layers.base import Part
from nntrain.layers.window import Window


class ConvolutionTwin(Twin):
    """A relu and a max_pool2d that follow are applied to each block while it is in the cache."""

    def prepare(self, *parts: Part) -> None:
        plan, following = parts[0].plan, {type(part.layer): part for part in parts[1:]}
        self.method = method = _method(plan.facts["window"], self.layer.filters, self.layer.groups)
        self.relu, pool = ReLU in following, following.get(MaxPool2d)
        self.pooling: Window | None = pool.plan.facts["window"] if pool else None
        self.products = math.prod(method.window.outputs) * math.prod(plan.params["weight"].shape)
        line = math.prod(self.output_shape[-2:])
        self.space = Space(
            scratch={"winner": self.output_shape} if pool else {},
            workspace={"bias_line": (line,), **method.workspace()},
            per_thread={
                "z": (method.block if pool else 0, *method.outputs),
                "passed": (method.block if self.relu else 0, *self.output_shape),
                "bias_sums": (line,),
                "weight_sums": method.gradient_shape,
                **method.scratch(method.block),
            },
        )

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        method = self.method
        x = x.reshape(-1, *method.window.inputs)
        bias = own.bias_line
        repeat(own.bias, bias)
        method.prepare(own, backward=False)

        def work(thread: int, share: slice) -> None:
            for block in blocks(share, method.block):
                images, result = x[block], y[block]
                z = own.z[thread, : len(images)] if self.pooling else result
                method.forward(images, z.reshape(-1, *method.outputs), own, thread)
                if self.pooling:  # Pooling first is the same, and leaves less for bias and relu.
                    max_pool(z, result, own.winner[block], self.pooling, lengths_of(own))
                add_bias(result.reshape(-1, len(bias)), bias, self.relu)

        own.team.split(len(x), work)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        method, lines = self.method, (-1, own.bias_line.size)
        x, dx = x.reshape(-1, *method.window.inputs), dx.reshape(-1, *method.window.inputs)
        method.prepare(own, backward=True)

        def work(thread: int, share: slice) -> None:
            bias_sums, weight_sums = own.bias_sums[thread], own.weight_sums[thread]
            clear(bias_sums)
            clear(weight_sums.ravel())
            for block in blocks(share, method.block):
                dz = dy[block]
                if self.relu:
                    given, dz = dz.reshape(lines), own.passed[thread, : len(dz)]
                    relu_and_bias_gradient(
                        y[block].reshape(lines), given, dz.reshape(lines), bias_sums
                    )
                else:
                    add_rows(dz.reshape(lines), bias_sums)
                if self.pooling:
                    pooled, dz = dz, own.z[thread, : len(dz)]
                    unpool(pooled, dz, own.winner[block], self.pooling)
                dz = dz.reshape(-1, *method.outputs)
                method.backward(x[block], dz, dx[block], weight_sums, own, thread)

        threads = own.team.split(len(x), work)
        for sums in own.bias_sums, own.weight_sums:
            own.team.add_up([part.ravel() for part in sums[1:threads]], sums[0].ravel())
        sum_rows(own.bias_sums[0].reshape(-1, method.filters), own.grad.bias)
        method.finish(own.weight_sums[0].ravel(), own)


def _method(window: Window, filters: int, groups: int) -> Method:
    if Winograd.suits(window, filters, groups):
        return Winograd(window, filters, groups)
    if window.channels == groups == filters > 1:
        return Depthwise(window, filters, groups)
    return Patches(window, filters, groups)
