"""An image. Pillow is slow to import, so it is imported only to read files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nntrain.core.types import Array
from nntrain.data.inputs.array import ArrayInput
from nntrain.data.options import DataOptions
from nntrain.layers.base import Graph

_LARGEST_SIDE = 64
_SURVEYED_IMAGES = 200


@dataclass(frozen=True)
class ImageInput(ArrayInput):
    """Images are stretched to one (height, width, channels), and are then arrays of pixels."""

    dtype: str = "uint8"
    pixel_range: tuple[float, float] | None = None
    """For images of more than 8 bits: the values that become 0 and 255."""

    @staticmethod
    def suiting(name: str, paths: Sequence[Path], options: DataOptions) -> "ImageInput":
        """Take the size and the channels from the options, or else from a sample of the images."""
        from nntrain.data.formats.images.decoding import survey

        sizes, grey, pixel_range = survey(paths[:: math.ceil(len(paths) / _SURVEYED_IMAGES)])
        size = options.image_size or _choose_size(*np.median(sizes, axis=0))
        height, width = (size, size) if isinstance(size, int) else size
        shape = height, width, options.channels or (1 if grey else 3)
        return ImageInput(name, shape, pixel_range=None if options.legacy else pixel_range)

    def read_files(self, paths: Sequence[Path], out: Array, done: int, total: int) -> None:
        """Decode into `out`. For progress, `done` of `total` images were read before these."""
        from nntrain.data.formats.images.decoding import decode_all

        decode_all(paths, out, done, total, self.pixel_range)

    def from_array(self, x: Array) -> Array:
        """An array holds pixels as the training files did, so it is stretched as they were."""
        if self.pixel_range is None:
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

    def draw(self, values: Array, rng: "np.random.Generator") -> tuple[Array, Array]:
        pixels, stored = super().draw(values, rng)
        if self.pixel_range is None:
            return pixels, stored
        low, high = self.pixel_range
        return (low + pixels * ((high - low) / 255)).astype(np.float32), stored


def _choose_size(height: float, width: float) -> tuple[int, int]:
    """The typical size, shrunk in proportion to what a CPU trains on in minutes."""
    shrink = _LARGEST_SIDE / math.sqrt(height * width)
    if shrink >= 1:
        return round(height), round(width)
    return 8 * max(1, round(height * shrink / 8)), 8 * max(1, round(width * shrink / 8))
