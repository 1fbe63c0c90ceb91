"""Dense layers, with their products shared over threads."""

import math
from dataclasses import replace

import numpy as np

from nntrain.core.types import Array
from nntrain.engine import primitives
from nntrain.engine.kernels import kernel
from nntrain.engine.twins import differences
from nntrain.engine.twins.base import Space, TeamOwn, Twin
from nntrain.layers.base import Part
from nntrain.layers.dense import rows


class DenseTwin(Twin):
    """A relu that follows is applied in the same pass over memory as the bias."""

    def prepare(self, *parts: Part) -> None:
        self.relu = len(parts) > 1
        self.products = math.prod(self.input_shape) * self.layer.units
        self.space = Space(
            scratch={"dz": self.output_shape} if self.relu else {},
            per_thread={"bias_sums": (self.layer.units,)},
        )

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        self.multiply(rows(x), rows(y), own)
        if self.layer.bias or self.relu:
            bias = own.bias if self.layer.bias else np.zeros(self.layer.units, y.dtype)
            own.team.rowwise(primitives.add_bias, [y], bias, self.relu)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        x, y, dy, dx = map(rows, (x, y, dy, dx))
        dz = rows(own.dz) if self.relu else dy

        def sum_bias(thread: int, some: slice) -> None:
            primitives.clear(sums := own.bias_sums[thread])
            if self.relu:
                primitives.relu_and_bias_gradient(y[some], dy[some], dz[some], sums)
            else:
                primitives.add_rows(dy[some], sums)

        if self.layer.bias or self.relu:
            threads = own.team.split(len(dy), sum_bias)
        if self.layer.bias:
            primitives.sum_rows(own.bias_sums[:threads], own.grad.bias)
        self.weight_gradient(x, dz, own)
        if own.needs_dx:
            own.team.matmul(dz, self.weight(own).T, dx)

    def weight(self, own: TeamOwn) -> Array:
        weight: Array = own.weight
        return weight

    def multiply(self, x: Array, y: Array, own: TeamOwn) -> None:
        own.team.matmul(x, self.weight(own), y)

    def weight_gradient(self, x: Array, dz: Array, own: TeamOwn) -> None:
        own.team.matmul(x.T, dz, own.grad.weight)


class ScaledDenseTwin(DenseTwin):
    """The gains scale W in place of x, so a first layer needs no product for their gradient.

    It is a table's first layer, so in training its inputs become `differences`. Their rounding
    depends on the other rows of the batch, so predictions do not use them.
    """

    def prepare(self, *parts: Part) -> None:
        super().prepare(*parts)
        (*steps, inputs), units = self.input_shape, self.layer.units
        self.space = replace(
            self.space,
            scratch={**self.space.scratch, "differences": (*steps, inputs + 1)},
            workspace={
                "scaled": (inputs, units),
                "groups": (3, inputs),
                "sums": (inputs + 1, units),
            },
        )

    def weight(self, own: TeamOwn) -> Array:
        scaled: Array = own.scaled
        return scaled

    def multiply(self, x: Array, y: Array, own: TeamOwn) -> None:
        _scale_weights(own.weight, own.s, self.layer.speed, own.scaled)
        if own.training:
            differences.find_groups(x, own.groups)
            own.team.rowwise(differences.take_differences, [x, own.differences], own.groups)
            differences.sum_weights(own.scaled, own.groups, own.sums)
            own.team.matmul(rows(own.differences), own.sums, y)
        else:
            super().multiply(x, y, own)

    def weight_gradient(self, x: Array, dz: Array, own: TeamOwn) -> None:
        if own.training:
            own.team.matmul(rows(own.differences).T, dz, own.sums)
            differences.sum_gradients(own.sums, own.groups, own.grad.weight)
        else:
            super().weight_gradient(x, dz, own)
        _through_gains(own.weight, own.s, self.layer.speed, own.grad.weight, own.grad.s)


@kernel
def _scale_weights(weight: Array, s: Array, speed: float, scaled: Array) -> None:
    for row in range(weight.shape[0]):
        gain = s.dtype.type(1 + speed * s[row])
        for unit in range(weight.shape[1]):
            scaled[row, unit] = gain * weight[row, unit]


@kernel
def _through_gains(weight: Array, s: Array, speed: float, dweight: Array, ds: Array) -> None:
    """Turn `dweight`, the gradient of the scaled weights, into those of W and s."""
    for row in range(weight.shape[0]):
        gain, total = s.dtype.type(1 + speed * s[row]), s.dtype.type(0)
        for unit in range(weight.shape[1]):
            total += weight[row, unit] * dweight[row, unit]
            dweight[row, unit] *= gain
        ds[row] = speed * total
