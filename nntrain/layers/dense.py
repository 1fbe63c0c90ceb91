"""The fully connected layer."""

from dataclasses import replace
from typing import Any

import numpy as np

from nntrain.core.options import option
from nntrain.core.types import Array, Shape
from nntrain.core.wording import spell_shape
from nntrain.engine import primitives
from nntrain.engine.kernels import kernel
from nntrain.engine.tape import kernels_only
from nntrain.layers.base import Graph, Layer, Own, Param, Plan
from nntrain.layers.initializers import INIT_HELP, InitName, weights


class Dense(Layer):
    """y = x W + b, from (inputs,) to (units,)."""

    units: int | None = option(None, "Outputs. The last dense may leave them to the data.", gt=0)
    init: InitName = option("he_uniform", INIT_HELP)

    def plan(self, shape: Shape) -> Plan:
        if len(shape) != 1:
            raise ValueError(
                f'needs flat input, but gets {spell_shape(shape)}. Add "flatten" before it.'
            )
        if self.units is None:
            raise ValueError("needs units: only the last dense can leave them to the data.")
        params = {"weight": weights((*shape, self.units), self.init), "bias": Param((self.units,))}
        sums = {"bias_sums": (self.units,)}
        return Plan((self.units,), params, per_thread=sums, products=shape[0] * self.units)

    @kernels_only
    def forward(self, x: Array, y: Array, own: Own) -> None:
        own.team.matmul(x, own.weight, y)
        _add_bias(y, own, relu=False)

    @kernels_only
    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """db = sum(dy) over rows, dW = x' dy, dx = dy W'."""
        _bias_gradient(y, dy, own, relu=False)
        _backward_products(x, dy, dx, own)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Gemm(x, own.weight, own.bias)

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({"units": 4}, (7,)), ({"units": 1}, (1,))]


class ScaledDense(Dense):
    """y = (x g) W + b, with a learned gain g = 1 + speed s for each input.

    As a first layer, it quickly turns down the columns that say little.
    """

    speed: float = option(10.0, "With Adam, how many times faster than W the gains learn.", gt=0)

    def plan(self, shape: Shape) -> Plan:
        plan = super().plan(shape)
        params = {**plan.params, "s": Param(shape)}
        return replace(plan, params=params, workspace={"scaled": params["weight"].shape})

    @kernels_only
    def forward(self, x: Array, y: Array, own: Own) -> None:
        # Scaling W, and not x, spares the first layer a product for dx.
        _scale_weights(own.weight, own.s, self.speed, own.scaled)
        own.team.matmul(x, own.scaled, y)
        _add_bias(y, own, relu=False)

    @kernels_only
    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """With D = x' dy: dW = g D, ds = speed sum(W D) over units, dx = dy (g W)'."""
        _bias_gradient(y, dy, own, relu=False)
        own.team.matmul(x.T, dy, own.grad.weight)
        _through_gains(own.weight, own.s, self.speed, own.grad.weight, own.grad.s)
        if own.needs_dx:
            own.team.matmul(dy, own.scaled.T, dx)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        _scale_weights(own.weight, own.s, self.speed, own.scaled)
        return onnx.Gemm(x, own.scaled, own.bias)


class DenseReLU(Dense):
    """y = max(x W + b, 0), with one pass over memory where dense and relu take two."""

    listed = False

    def plan(self, shape: Shape) -> Plan:
        plan = super().plan(shape)
        return replace(plan, scratch={"dz": plan.shape})

    @kernels_only
    def forward(self, x: Array, y: Array, own: Own) -> None:
        own.team.matmul(x, own.weight, y)
        _add_bias(y, own, relu=True)

    @kernels_only
    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        _bias_gradient(y, dy, own, relu=True)
        _backward_products(x, own.dz, dx, own)


def _add_bias(y: Array, own: Own, relu: bool) -> None:
    own.team.split(len(y), lambda _, rows: add_bias(y[rows], own.bias, relu))


def _bias_gradient(y: Array, dy: Array, own: Own, relu: bool) -> None:
    """With relu, it also leaves in `own.dz` the part of dy that passes."""

    def work(thread: int, rows: slice) -> None:
        primitives.clear(sums := own.bias_sums[thread])
        if relu:
            gate_and_add_rows(y[rows], dy[rows], own.dz[rows], sums)
        else:
            primitives.add_rows(dy[rows], sums)

    threads = own.team.split(len(dy), work)
    primitives.sum_rows(own.bias_sums[:threads], own.grad.bias)


def _backward_products(x: Array, dz: Array, dx: Array, own: Own) -> None:
    own.team.matmul(x.T, dz, own.grad.weight)
    if own.needs_dx:
        own.team.matmul(dz, own.weight.T, dx)


@kernel
def add_bias(y: Array, bias: Array, relu: bool) -> None:
    floor = y.dtype.type(0 if relu else -np.inf)
    for row in range(y.shape[0]):
        for unit in range(y.shape[1]):
            z = y[row, unit] + bias[unit]
            y[row, unit] = floor if z < floor else z  # Written so that NaN passes through.


@kernel
def _scale_weights(weight: Array, s: Array, speed: float, scaled: Array) -> None:
    for row in range(weight.shape[0]):
        gain = s.dtype.type(1 + speed * s[row])
        for unit in range(weight.shape[1]):
            scaled[row, unit] = gain * weight[row, unit]


@kernel
def _through_gains(weight: Array, s: Array, speed: float, dweight: Array, ds: Array) -> None:
    """`dweight` comes as the gradient of the scaled weights."""
    for row in range(weight.shape[0]):
        gain, total = s.dtype.type(1 + speed * s[row]), s.dtype.type(0)
        for unit in range(weight.shape[1]):
            total += weight[row, unit] * dweight[row, unit]
            dweight[row, unit] *= gain
        ds[row] = speed * total


@kernel
def gate_and_add_rows(y: Array, dy: Array, dz: Array, total: Array) -> None:
    zero = y.dtype.type(0)
    for row in range(y.shape[0]):
        for unit in range(y.shape[1]):
            upstream = dy[row, unit]
            passed = upstream if y[row, unit] > 0 else zero
            dz[row, unit] = passed
            total[unit] += passed
