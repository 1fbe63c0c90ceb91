"""An image. Pillow is slow to import, so it is imported only to read files."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.files import shown
from nntrain.core.options import height_and_width
from nntrain.core.types import Array, Shape
from nntrain.data.formats.images.folders import ENDINGS
from nntrain.data.inputs.array import ArrayInput
from nntrain.data.inputs.content import ContentColumn
from nntrain.data.options import DataOptions
from nntrain.layers.base import Graph

if TYPE_CHECKING:
    from nntrain.data.formats.tables.table import Table

_LARGEST_SIDE, _SHORTEST_SIDE = 64, 32
_SURVEYED_IMAGES = 200


@dataclass(frozen=True)
class ImageInput(ArrayInput):
    """Images are stretched to one (height, width, channels), and are then arrays of pixels."""

    dtype: str = "uint8"
    pixel_range: tuple[float, float] | None = None
    """For images of more than 8 bits: the values that become 0 and 255."""

    @staticmethod
    def suiting(name: str, paths: Sequence[Path], options: DataOptions) -> ImageInput:
        """Take the size and the channels from the options, or else from a sample of the images."""
        typical = ImageInput.typical(name, paths, options)
        size = options.image_size or _choose_size(*typical.shape[:2])
        height, width = height_and_width(size)
        return replace(typical, shape=(height, width, typical.shape[2]))

    @staticmethod
    def typical(name: str, paths: Sequence[Path], options: DataOptions) -> ImageInput:
        """With the median size of a sample of the images."""
        from nntrain.data.formats.images.decoding import survey

        sizes, grey, pixel_range = survey(paths[:: math.ceil(len(paths) / _SURVEYED_IMAGES) or 1])
        height, width = (round(side) for side in np.median(sizes, axis=0))
        shape = height, width, options.channels or (1 if grey else 3)
        return ImageInput(name, shape, pixel_range=None if options.legacy else pixel_range)

    def at_most(self, size: Shape) -> ImageInput:
        """Smaller images are held as they are, and enlarged only when an encoder takes them."""
        if math.prod(size) >= math.prod(self.shape[:2]):
            return self
        return replace(self, shape=(*size, self.shape[2]))

    def read_files(self, paths: Sequence[Path], out: Array, done: int, total: int) -> None:
        """Decode into `out`. For progress, `done` of `total` images were read before these."""
        from nntrain.data.formats.images.decoding import decode_all

        decode_all(paths, out, done, total, self.pixel_range)

    def from_array(self, x: Array) -> Array:
        """An array holds pixels as the training files did, so it is stretched as they were."""
        if self.pixel_range is None:
            if x.dtype.kind == "f" and 0 <= x.min() < x.max() <= 1:
                raise InputError(
                    "The pixels lie between 0 and 1, but training's ran to 255. Multiply by 255."
                )
            return x
        from nntrain.data.formats.images.depth import stretched

        return stretched(x, self.pixel_range)

    def export(self, name: str, missing: Sequence[str], onnx: Graph) -> str:
        if self.pixel_range is None:
            return super().export(name, missing, onnx)
        low, high = map(float, self.pixel_range)
        scaled = onnx.Mul(
            onnx.Sub(onnx.input(name, np.float32, self.shape), low), 255 / (high - low)
        )
        return onnx.Clip(onnx.Round(onnx.Where(onnx.IsNaN(scaled), 0.0, scaled)), 0.0, 255.0)

    def draw(self, values: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        pixels, stored = super().draw(values, rng)
        if self.pixel_range is None:
            return pixels, stored
        low, high = self.pixel_range
        return (low + pixels * ((high - low) / 255)).astype(np.float32), stored


class ImageColumn(ContentColumn):
    """Its cells are paths, relative to the table."""

    kind: Literal["image"] = "image"

    @staticmethod
    def names_images(counts: Counter[str]) -> bool:
        files = sum(text.lower().endswith(ENDINGS) and "://" not in text for text in counts)
        return files > len(counts) / 2

    @classmethod
    def recognised(cls, name: str, counts: Counter[str], table: Table) -> Self | None:
        column = cls(name=name)
        paths = (column.content(text, table) for text in counts)
        return column if cls.names_images(counts) and any(map(os.path.isfile, paths)) else None

    def content(self, text: str, table: Table) -> str:
        """A table that was made on Windows has backslashes."""
        return os.path.normpath(table.folder.absolute() / text.replace("\\", "/"))

    def spell_content(self, content: str) -> str:
        return Path(content).name

    def identity(self, content: str) -> bytes:
        try:
            if Path(content).is_file():
                return Path(content).read_bytes()
            cause = "there is no such file"
        except OSError as error:
            cause = str(error.strerror)
        raise ValueError(
            f"names {shown(Path(content))}, but {cause}. Restore it, or empty the cell. Paths are "
            "relative to the table."
        )


def _choose_size(height: float, width: float) -> tuple[int, int]:
    """The typical size, shrunk in proportion to what a CPU trains on in minutes."""
    # A thin strip keeps enough lines to show its details.
    shrink = max(_LARGEST_SIDE / math.sqrt(height * width), _SHORTEST_SIDE / min(height, width))
    if shrink >= 1:
        return round(height), round(width)
    return 8 * max(1, round(height * shrink / 8)), 8 * max(1, round(width * shrink / 8))
