"""Encoders fill one batch at a time, so the encoded data is never held whole."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import ClassVar, Self

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.data.dataset import Dataset
from nntrain.layers.base import Graph
from nntrain.tasks import Task


@dataclass(frozen=True)
class Encoder(ABC):
    """An encoder is fitted on one member's training rows. Its fields are saved with the model."""

    kind: ClassVar[str]
    keeps_padding: ClassVar[bool] = False
    """Whether the NaN that pads a sequence is left for the network to find."""

    @property
    @abstractmethod
    def shape(self) -> Shape:
        """The shape of one encoded sample."""

    @abstractmethod
    def fill(self, x: Array, rows: Array, out: Array, inner_folds: Array | None = None) -> None:
        """Encode `x[rows]` into `out`. Give `inner_folds` if it was fitted on these rows."""

    @abstractmethod
    def fill_fast(
        self, x: Array, rows: Array, out: Array, inner_folds: Array | None = None
    ) -> None:
        """Do what `fill` does, with kernels."""

    @abstractmethod
    def fits(self, sample: Shape) -> bool:
        """Whether the arrays agree with each other and with `sample`. Kernels check no bounds."""

    @abstractmethod
    def export(self, x: str, onnx: Graph) -> str:
        """`fill` as ONNX operators."""

    @abstractmethod
    def draw(self, count: int, sample: Shape, rng: np.random.Generator) -> Array:
        """Random rows like those that the encoder was fitted on, for checking an export."""

    def unclipped(self) -> Self:
        """This encoder without what `ColumnEncoder.clipped_to` has added."""
        return self

    def for_training(self, data: Dataset, rows: Array, task: Task) -> Self:
        """A saved encoder, made ready to train further on these `rows`."""
        return self

    def copying(self, count: int) -> Self:
        """An encoder of a table's columns that also passes on the last `count` of x unchanged."""
        return self

    def tensors(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def draw_around(center: Array, scale: Array, count: int, rng: np.random.Generator) -> Array:
    """Normal rows, each of which has its own spread of up to one standard deviation."""
    spread = rng.uniform(0.1, 1, count).reshape(-1, *np.ones(center.ndim, int))
    noise = spread * rng.standard_normal((count, *center.shape))
    return np.asarray(center + noise / np.where(scale, scale, 1))
