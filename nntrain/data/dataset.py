"""Rows as they are read, before any split or encoding."""

import zlib
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.options import Options
from nntrain.core.types import Array, Shape
from nntrain.data.labels import Target
from nntrain.data.options import Source


@dataclass(frozen=True)
class Dataset:
    x: Array
    """Arrays as they are stored. A table has a float64 for each cell: a number (NaN for a gap),
    seconds since 1970, or a category's code (-1 for an unseen one)."""
    y: Array
    """Class indices, or (rows, outputs) numbers. Empty when no target was asked for."""
    weights: Array | None = None
    split_key: Array | None = None
    """Each row's time or group."""
    kept: Mapping[str, Any] = field(default_factory=dict)
    """Columns to copy to the predictions."""

    def __len__(self) -> int:
        return len(self.x)

    def fingerprint(self) -> int:
        """Changes with the values, but not with the way that the file spells them."""
        total = 0
        for array in (self.x, self.y, self.weights, self.split_key):
            if array is not None:
                total = zlib.crc32(np.ascontiguousarray(array).reshape(-1).data, total)
        return total


class Schema(Options):
    """How the training data was read. Saved with the model, it reads later data the same way."""

    target: Target

    if TYPE_CHECKING:

        @property
        def shape(self) -> Shape:
            """The shape of one row of `Dataset.x`."""

        @property
        def dtype(self) -> str:
            """The type in which users hold the rows."""

    @abstractmethod
    def chunks(
        self,
        source: Source,
        labelled: bool,
        keep: Sequence[str] = (),
        reading: Mapping[str, Any] | None = None,
    ) -> Iterator[Dataset]:
        """Stream `source`. With `labelled`, read targets too, and leave out rows without one."""

    def read(self, source: Source, reading: Mapping[str, Any] | None = None) -> Dataset:
        chunks = list(self.chunks(source, True, reading=reading))
        if not sum(map(len, chunks)):
            raise InputError(f"{source}: has no rows with a target. Add some.")
        if len(chunks) == 1:
            return chunks[0]
        x, y = (np.concatenate(parts) for parts in zip(*((c.x, c.y) for c in chunks), strict=True))
        return Dataset(x, y)
