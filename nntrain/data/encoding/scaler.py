"""Encoding arrays and images by shifting and scaling them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.data.dataset import subsample
from nntrain.data.encoding.base import Encoder, draw_around
from nntrain.engine.inputs import scale_rows
from nntrain.engine.padding import copy_padding
from nntrain.layers.base import Graph
from nntrain.layers.steps import export_real_lengths, real_lengths
from nntrain.tasks.scaling import center_and_scale

_FITTING_VALUES = 1 << 21


@dataclass(frozen=True)
class Scaler(Encoder):
    """out = (x - center) * scale, with 0 for a missing value."""

    kind = "scaler"
    center: Array
    scale: Array

    @classmethod
    def fit(cls, x: Array, rows: Array, method: str) -> Self:
        shape = x.shape[1:]
        center, scale = np.zeros(1), np.ones(1)
        if method != "raw":
            enough = max(_FITTING_VALUES // math.prod(shape), 256 if method == "shared" else 20_000)
            sample = x[subsample(rows, enough)].reshape(-1, 1 if method == "shared" else shape[-1])
            center, scale = center_and_scale(sample)
        dtype = np.float64 if x.dtype == np.float64 else np.float32
        return cls(*(np.broadcast_to(part, shape).astype(dtype, "C") for part in (center, scale)))

    @property
    def shape(self) -> Shape:
        return self.center.shape

    def fill(self, x: Array, rows: Array, out: Array, inner_folds: Array | None = None) -> None:
        scaled = (x[rows] - self.center) * self.scale
        out[...] = np.where(np.isnan(scaled), 0, scaled).reshape(out.shape)

    def fill_fast(
        self, x: Array, rows: Array, out: Array, inner_folds: Array | None = None
    ) -> None:
        if x.shape[1:] != self.shape:  # The kernel checks no bounds.
            raise ValueError(f"Samples of {x.shape[1:]} cannot be scaled as {self.shape}.")
        scale_rows(x.reshape(len(x), -1), rows, self.center, self.scale, out)

    def with_steps(self, steps: int) -> Self:
        """This encoder for sequences of another length. All the steps are scaled alike."""
        return type(self)(*(part[:1].repeat(steps, axis=0) for part in (self.center, self.scale)))

    def fits(self, sample: Shape) -> bool:
        return self.center.shape == self.scale.shape == sample

    def export(self, x: str, onnx: Graph) -> str:
        centered = onnx.Sub(onnx.Cast(x, to=self.center.dtype), self.center)
        scaled = onnx.Cast(onnx.Mul(centered, self.scale), to=np.float32)
        return onnx.Where(onnx.IsNaN(scaled), 0.0, scaled)

    def draw(self, count: int, sample: Shape, rng: np.random.Generator) -> Array:
        return draw_around(self.center, self.scale, count, rng)


class SequenceScaler(Scaler):
    """Steps at the end that are all NaN are padding, and stay NaN."""

    kind = "sequence_scaler"
    keeps_padding = True

    def fill(self, x: Array, rows: Array, out: Array, inner_folds: Array | None = None) -> None:
        super().fill(x, rows, out)
        out[np.arange(x.shape[1]) >= real_lengths(x[rows], np.nan)[:, None]] = np.nan

    def fill_fast(
        self, x: Array, rows: Array, out: Array, inner_folds: Array | None = None
    ) -> None:
        super().fill_fast(x, rows, out)
        copy_padding(x, rows, out)

    def export(self, x: str, onnx: Graph) -> str:
        lengths = export_real_lengths(onnx.Cast(x, to=np.float32), self.shape, np.nan, onnx)
        real = onnx.Less(np.arange(self.shape[0])[:, None], onnx.Unsqueeze(lengths, [1, 2]))
        return onnx.Where(real, super().export(x, onnx), math.nan)

    def draw(self, count: int, sample: Shape, rng: np.random.Generator) -> Array:
        x = super().draw(count, sample, rng)
        x[np.arange(sample[0]) > rng.integers(sample[0], size=(count, 1))] = np.nan
        return x
