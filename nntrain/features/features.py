"""From rows as they were read to the rows that a model's members take."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from nntrain.core.options import Options
from nntrain.core.types import Array, Shape
from nntrain.data.dataset import Dataset
from nntrain.data.inputs import ValueColumn
from nntrain.data.reading.cache import spacious
from nntrain.data.reading.schema import Schema
from nntrain.features.backbone import Backbone
from nntrain.features.ngrams import Ngrams
from nntrain.features.pixels import Pixels
from nntrain.features.tags import Tags
from nntrain.features.tokens import Tokens
from nntrain.layers.base import Graph

_VALUES_AT_ONCE = 1 << 23


class Block(Options):
    """Neighbouring columns of x, made from one column of the table."""

    extractor: Annotated[Ngrams | Pixels | Tags | Tokens, Field(discriminator="kind")]
    backbone: int | None = None
    """Which backbone the extractor's values go through."""
    center: tuple[float, ...] = ()
    scale: float = 1.0
    """If there is a center, the result is (values - center) * scale."""

    @property
    def group(self) -> str:
        return self.extractor.group if self.backbone is None else "encodings"

    def scaled(self, values: Array) -> Array:
        if not self.center:
            return values
        return np.asarray((values - np.array(self.center, np.float32)) * np.float32(self.scale))


@dataclass(frozen=True)
class Features:
    """A table's x becomes its numbers, dates and categories, followed by the blocks. Images that
    are not in a table become the output of the one backbone. With neither, x stays as it is.
    """

    blocks: Sequence[Block] = ()
    backbones: Sequence[Backbone] = ()
    begins_stack: bool = False
    """Whether the first backbone is the stack's first layer, which members then do not hold."""

    def __bool__(self) -> bool:
        return bool(self.blocks or self.backbones)

    def shape(self, schema: Schema) -> Shape:
        """That of a row of the new x."""
        if not self.blocks:
            return (self.backbones[0].width,) if self.backbones else schema.shape
        if len(self.blocks) == 1 and not schema.inputs:
            return self.shape_of(self.blocks[0])
        return (len(schema.inputs) + self.width,)

    def shape_of(self, block: Block) -> Shape:
        if block.backbone is None:
            return block.extractor.shape
        return (self.backbones[block.backbone].width,)

    @property
    def width(self) -> int:
        """That of all the blocks."""
        return sum(math.prod(self.shape_of(block)) for block in self.blocks)

    def spans(self) -> Iterator[tuple[Block, range]]:
        """Each block's columns, counted from the end, as what comes before differs by member."""
        start = -self.width
        for block in self.blocks:
            yield block, range(start, start := start + math.prod(self.shape_of(block)))

    def columns(self, schema: Schema) -> dict[str, list[int]]:
        """For each input's name, its positions in a flattened row of the new x."""
        found = {name: [index] for index, name in enumerate(schema.feature_names())}
        for block, span in self.spans():
            found.setdefault(block.extractor.column, []).extend(span)
        order = [column.name for column in schema.used] or list(found)
        return {name: found[name] for name in order}

    def summary(self) -> list[dict[str, Any]]:
        """The backbones, as plain data."""
        return [
            {
                "name": backbone.layer.name,
                "parameters": backbone.network.plan.parameter_count(),
                "columns": [b.extractor.column for b in self.blocks if b.backbone == index],
            }
            for index, backbone in enumerate(self.backbones)
        ]

    def applied(
        self, schema: Schema, data: Dataset, memory_mb: float = np.inf, remember: bool = False
    ) -> Dataset:
        """With `remember`, the backbones' work is kept on disk."""
        if not self.blocks:
            return replace(data, x=self.backbones[0].encode(data.x, remember)) if self else data
        made = (self.made(block, data, memory_mb, remember) for block in self.blocks)
        return self.assembled(schema, data, made, memory_mb)

    def made(self, block: Block, data: Dataset, memory_mb: float, remember: bool) -> Made:
        """The costly part of a block's work, done once for each different cell."""
        positions: dict[str, int] = {}
        cells = data.contents[block.extractor.column]
        index = np.array([positions.setdefault(cell, len(positions)) for cell in cells], np.intp)
        given = block.extractor.read(np.array(list(positions), object), memory_mb)
        return self.encoded(block, given, remember), index

    def encoded(self, block: Block, given: Array, remember: bool = False) -> Array:
        if block.backbone is None:
            return given
        return self.backbones[block.backbone].encode(block.extractor.samples(given), remember)

    def assembled(
        self, schema: Schema, data: Dataset, made: Iterator[Made], memory_mb: float
    ) -> Dataset:
        plain = [i for i, column in enumerate(schema.used) if isinstance(column, ValueColumn)]
        dtype = np.float64 if plain else np.float32  # Dates need the longer type.
        x = spacious((len(data), len(plain) + self.width), dtype, memory_mb)
        x[:, : len(plain)] = data.x[:, plain]
        for (block, span), (distinct, index) in zip(self.spans(), made, strict=True):
            for rows in _parts(len(x), len(span)):
                values = self.values(block, distinct[index[rows]])
                x[rows, span.start : span.stop or None] = values.reshape(len(values), -1)
        return replace(data, x=x.reshape(len(x), *self.shape(schema)))

    def values(self, block: Block, encoded: Array) -> Array:
        return block.scaled(block.extractor.values(encoded) if block.backbone is None else encoded)

    def in_chunks(self, schema: Schema, chunk: Dataset) -> Iterator[Dataset]:
        """`applied`, in parts that take little memory."""
        if not self.blocks:
            yield self.applied(schema, chunk)
            return
        read = sum(math.prod(block.extractor.shape) for block in self.blocks)
        for rows in _parts(len(chunk), (read + self.width) // 4):
            kept = {name: cells[rows] for name, cells in chunk.kept.items()}
            yield self.applied(schema, replace(chunk.take(rows), kept=kept, labels=chunk.labels))

    def export(self, block: Block, onnx: Graph) -> str:
        """One block's values, as ONNX operators."""
        values = block.extractor.export(onnx)
        if block.backbone is not None:
            values = self.backbones[block.backbone].export(values, block.extractor.shape, onnx)
        if block.center:
            values = onnx.Mul(onnx.Sub(values, np.array(block.center, np.float32)), block.scale)
        return values


Made = tuple[Array, Array]
"""Values for each different cell, and each row's position among them."""


def _parts(rows: int, width: int) -> Iterator[slice]:
    step = max(1, _VALUES_AT_ONCE // max(width, 1))
    return (slice(start, start + step) for start in range(0, rows, step))
