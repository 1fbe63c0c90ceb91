"""An image column's files as pixels."""

from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.data.inputs import ImageInput
from nntrain.data.reading.cache import spacious
from nntrain.features.base import Extractor
from nntrain.layers.base import Graph


class Pixels(Extractor):
    """An empty cell is a black image."""

    kind: Literal["pixels"] = "pixels"
    size: Shape
    """Height, width and channels."""
    pixel_range: tuple[float, float] | None

    @staticmethod
    def of(image: ImageInput) -> Pixels:
        return Pixels(column=image.name, size=image.shape, pixel_range=image.pixel_range)

    @property
    def shape(self) -> Shape:
        return self.size

    @property
    def group(self) -> str:
        return self.column

    def read(self, contents: Array, memory_mb: float) -> Array:
        pixels = spacious((len(contents), *self.size), np.uint8, memory_mb)
        paths, filled = files_in(contents), np.flatnonzero(contents != "")
        self._image.read_files(paths, pixels, 0, len(paths))
        for read, row in reversed(list(enumerate(filled))):
            pixels[row] = pixels[read]
        pixels[contents == ""] = 0
        return pixels

    def export(self, onnx: Graph) -> str:
        return onnx.Cast(self._image.export(self.input_name, (), onnx), to=np.float32)

    def draw(self, rows: int, rng: np.random.Generator) -> tuple[Array, Array]:
        return self._image.draw(rng.integers(256, size=(rows, *self.size)), rng)

    @cached_property
    def _image(self) -> ImageInput:
        return ImageInput(self.column, self.size, pixel_range=self.pixel_range)


def files_in(contents: Array) -> list[Path]:
    return [Path(text) for text in contents if text]
