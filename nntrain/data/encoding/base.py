"""Encoders fill a batch with network inputs, so the encoded data is never held whole."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.engine.kernels import CACHE_LINE, kernel
from nntrain.engine.tape import kernels_only

_FITTING_VALUES = 1 << 21


@dataclass(frozen=True)
class Encoder(ABC):
    """Fitted on one member's training rows. Its fields are arrays, saved with the model."""

    kind: ClassVar[str]

    @property
    @abstractmethod
    def shape(self) -> Shape:
        """The shape of one encoded sample."""

    @abstractmethod
    def fill(self, x: Array, rows: Array, out: Array, fitted_rows: bool = False) -> None:
        """Encode `x[rows]` into `out`. `fitted_rows` says that they are the rows it was fit on."""

    @abstractmethod
    def fits(self, sample: Shape) -> bool:
        """Whether the arrays agree with each other and with `sample`: kernels check no bounds."""

    def tensors(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True)
class Scaler(Encoder):
    """(x - center) scale, with 0 for a gap."""

    kind = "scaler"
    center: Array
    scale: Array

    @staticmethod
    def fit(x: Array, rows: Array, method: str) -> "Scaler":
        shape = x.shape[1:]
        center, scale = np.zeros(1), np.ones(1)
        if method != "raw":
            enough = max(_FITTING_VALUES // math.prod(shape), 256 if method == "shared" else 20_000)
            sample = x[thinned(rows, enough)].reshape(-1, 1 if method == "shared" else shape[-1])
            center, scale = center_and_scale(sample)
        dtype = np.float64 if x.dtype == np.float64 else np.float32
        return Scaler(
            *(np.broadcast_to(part, shape).astype(dtype, "C") for part in (center, scale))
        )

    @property
    def shape(self) -> Shape:
        return self.center.shape

    @kernels_only
    def fill(self, x: Array, rows: Array, out: Array, fitted_rows: bool = False) -> None:
        _scale_rows(x, rows, self.center, self.scale, out)

    def fits(self, sample: Shape) -> bool:
        return self.center.shape == self.scale.shape == sample


def thinned(rows: Array, limit: int) -> Array:
    """At most `limit` of the rows: statistics need no more."""
    if len(rows) <= limit:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, limit, replace=False))


def center_and_scale(values: Array) -> tuple[Array, Array]:
    """Each column's mean and one over its deviation, past gaps. A constant one gets scale 0."""
    blocks = np.array_split(values, 1 + values.size // 2**16)  # Small float64 temporaries.
    count = np.maximum(sum((block == block).sum(axis=0) for block in blocks), 1)
    mean = sum(np.nansum(block, axis=0, dtype=np.float64) for block in blocks) / count
    squares = (np.fmax(np.square(block - mean), 0) for block in blocks)  # fmax turns NaN to 0.
    deviation = np.sqrt(sum(square.sum(axis=0) for square in squares) / count)
    varies = (np.fmax.reduce(values) > np.fmin.reduce(values)) & (deviation > 1e-30)
    return mean, np.divide(1, deviation, out=np.zeros_like(deviation), where=varies)


@kernel
def _scale_rows(x: Array, rows: Array, center: Array, scale: Array, out: Array) -> None:
    x, out = x.reshape(len(x), -1), out.reshape(len(rows), -1)
    center, scale = center.ravel(), scale.ravel()
    for position, row in enumerate(rows):  # A quick first touch lets the waits for memory overlap.
        for i in range(0, len(center), CACHE_LINE // 4):
            out[position, i] = x[row, i]
    for position, row in enumerate(rows):
        for i in range(len(center)):
            value = (x[row, i] - center[i]) * scale[i]
            out[position, i] = value if value == value else 0
