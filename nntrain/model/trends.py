"""Continuing a regression past the range of its training inputs."""

from dataclasses import dataclass, fields

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.layers.base import Graph


@dataclass(frozen=True)
class Trends:
    """The network sees each number clipped to its training range. Past that range,

        estimate += slope * (value - nearest edge)

    with a slope for each side of each column, which is 0 where the data shows no steady trend.
    """

    edges: Array
    """(2, columns): the lowest and highest training values, or infinity where the slope is 0."""
    slopes: Array
    """(2, columns, outputs): below the range, and above it."""
    reach: Array
    """For each column: a value farther out is more likely a code or a mistake, and adds nothing."""
    floor: Array
    """For each output: 0 if no training target was negative, and otherwise minus infinity."""

    def shift(self, x: Array) -> Array:
        x = x[:, : len(self.reach)]  # Features may follow the table's own columns.
        beyond = x - np.clip(x, *self.edges)
        beyond = np.where(np.abs(beyond) <= self.reach, beyond, 0)  # This also clears NaN.
        below, above = np.minimum(beyond, 0), np.maximum(beyond, 0)
        return np.asarray(below @ self.slopes[0] + above @ self.slopes[1])

    def extend(self, estimates: Array, x: Array) -> Array:
        return np.asarray(np.maximum(estimates + self.shift(x), self.floor))

    def export(self, estimates: str, x: str, onnx: Graph) -> str:
        """`extend` as ONNX operators."""
        x, zero = onnx.Cast(x, to=np.float64), np.float64(0)
        beyond = onnx.Sub(x, onnx.Min(onnx.Max(x, self.edges[0]), self.edges[1]))
        beyond = onnx.Where(onnx.LessOrEqual(onnx.Abs(beyond), self.reach), beyond, zero)
        for side, slopes in zip((onnx.Min, onnx.Max), self.slopes, strict=True):
            estimates = onnx.Add(estimates, onnx.MatMul(side(beyond, zero), slopes))
        return onnx.Max(estimates, self.floor)

    def fits(self, sample: Shape, outputs: int) -> bool:
        shapes = [array.shape for array in self.tensors().values()]
        return shapes == [(2, *sample), (2, *sample, outputs), sample, (outputs,)]

    def tensors(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
