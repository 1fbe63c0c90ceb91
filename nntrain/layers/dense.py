"""The fully connected layer."""

from dataclasses import replace
from typing import Any

import numpy as np

from nntrain.core.options import option
from nntrain.core.types import Array, Shape
from nntrain.layers.base import Graph, Layer, Own, Param, Plan
from nntrain.layers.initializers import INIT_HELP, InitName, weights


class Dense(Layer):
    """y = x W + b, along the last axis: from (..., inputs) to (..., units).

    W is (inputs, units), and b is (units,).
    """

    units: int | None = option(None, "Outputs. The last dense may leave them to the data.", gt=0)
    init: InitName = option("he_uniform", INIT_HELP)
    bias: bool = option(True, "Whether there is a b.", exclude_if=bool)

    def plan(self, shape: Shape) -> Plan:
        if self.units is None:
            raise ValueError("needs units: only the last dense can leave them to the data.")
        params = {"weight": weights((shape[-1], self.units), self.init)}
        if self.bias:
            params["bias"] = Param((self.units,))
        return Plan((*shape[:-1], self.units), params)

    def forward(self, x: Array, y: Array, own: Own) -> None:
        y[...] = x @ own.weight
        if self.bias:
            y += own.bias

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dW = x^T dy, db = the sum of dy over the samples, and dx = dy W^T."""
        own.grad.weight[...] = rows(x).T @ rows(dy)
        if self.bias:
            own.grad.bias[...] = rows(dy).sum(axis=0)
        dx[...] = dy @ own.weight.T

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return self.export_with(own.weight, x, own, onnx)

    def export_with(self, weight: Array, x: str, own: Own, onnx: Graph) -> str:
        y = onnx.MatMul(x, weight)
        return onnx.Add(y, own.bias) if self.bias else y

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({"units": 4}, (7,)), ({"units": 1}, (1,)), ({"units": 3, "bias": False}, (4, 2))]


class ScaledDense(Dense):
    """y = (x g) W + b, with a learned gain g = 1 + speed s for each input.

    As a first layer, it quickly turns down the columns that say little.
    """

    speed: float = option(10.0, "With Adam, how many times faster than W the gains learn.", gt=0)

    def plan(self, shape: Shape) -> Plan:
        plan = super().plan(shape)
        return replace(plan, params={**plan.params, "s": Param(shape[-1:])})

    def forward(self, x: Array, y: Array, own: Own) -> None:
        super().forward(x * self.gain(own), y, own)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """With u = x g and du = dy W^T: dW = u^T dy, ds = speed sum(du x), and dx = du g."""
        du = np.empty_like(x)
        super().backward(x * self.gain(own), y, dy, du, own)
        own.grad.s[...] = self.speed * rows(du * x).sum(axis=0)
        dx[...] = du * self.gain(own)

    def gain(self, own: Own) -> Array:
        g: Array = 1 + self.speed * own.s
        return g

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return self.export_with(self.gain(own)[:, None] * own.weight, x, own, onnx)


def rows(x: Array) -> Array:
    """x as a matrix, with a row for each step or pixel of each sample."""
    return x.reshape(-1, x.shape[-1])
