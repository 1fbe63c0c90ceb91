"""The fully connected layer."""

from dataclasses import replace
from typing import Any

from nntrain.core.options import option
from nntrain.core.types import Array, Shape
from nntrain.core.wording import spell_shape
from nntrain.layers.base import Graph, Layer, Own, Param, Plan
from nntrain.layers.initializers import INIT_HELP, InitName, weights


class Dense(Layer):
    """y = x W + b, from (inputs,) to (units,). W is (inputs, units), and b is (units,)."""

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
        return Plan((self.units,), params)

    def forward(self, x: Array, y: Array, own: Own) -> None:
        y[...] = x @ own.weight + own.bias

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dW = x^T dy, db = the sum of dy over the samples, and dx = dy W^T."""
        own.grad.weight[...] = x.T @ dy
        own.grad.bias[...] = dy.sum(axis=0)
        dx[...] = dy @ own.weight.T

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
        return replace(plan, params={**plan.params, "s": Param(shape)})

    def forward(self, x: Array, y: Array, own: Own) -> None:
        y[...] = (x * self.gain(own)) @ own.weight + own.bias

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """With u = x g and du = dy W^T: dW = u^T dy, ds = speed sum(du x), and dx = du g."""
        du = dy @ own.weight.T
        own.grad.weight[...] = (x * self.gain(own)).T @ dy
        own.grad.bias[...] = dy.sum(axis=0)
        own.grad.s[...] = self.speed * (du * x).sum(axis=0)
        dx[...] = du * self.gain(own)

    def gain(self, own: Own) -> Array:
        g: Array = 1 + self.speed * own.s
        return g

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Gemm(x, self.gain(own)[:, None] * own.weight, own.bias)
