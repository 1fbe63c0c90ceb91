"""Tags as inputs of 0 or 1."""

import json
from collections import Counter
from functools import cached_property
from typing import Literal

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.data.reading.cache import spacious
from nntrain.features.base import Extractor
from nntrain.layers.base import Graph

_MOST_TAGS = 1000


class Tags(Extractor):
    """An input for each common tag, and a last one that says whether there are any others."""

    kind: Literal["tags"] = "tags"
    tags: tuple[str, ...]

    @staticmethod
    def fitted(column: str, contents: Array) -> Tags:
        counts = Counter(tag for content in contents for tag in content.splitlines())
        common = (tag for tag, count in counts.most_common(_MOST_TAGS) if count > 1)
        return Tags(column=column, tags=tuple(sorted(common)))

    @property
    def shape(self) -> Shape:
        return (len(self.tags) + 1,)

    def read(self, contents: Array, memory_mb: float) -> Array:
        flags = spacious((len(contents), *self.shape), bool, memory_mb)
        for row, content in zip(flags, contents, strict=True):
            for tag in content.splitlines():
                # A later file may separate with commas what training separated otherwise.
                parts = [tag] if tag in self._positions else map(str.strip, tag.split(","))
                row[[self._positions.get(part, -1) for part in parts]] = True
        return flags

    def export(self, onnx: Graph) -> str:
        return onnx.Cast(onnx.input(self.input_name, bool, self.shape), to=np.float32)

    def draw(self, rows: int, rng: np.random.Generator) -> tuple[Array, Array]:
        flags = rng.random((rows, *self.shape)) < 3 / (len(self.tags) + 6)
        return flags, flags

    def export_metadata(self) -> dict[str, str]:
        return {f"{self.column} (tags)": json.dumps(self.tags)}

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {tag: position for position, tag in enumerate(self.tags)}
