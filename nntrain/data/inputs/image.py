"""An image. Pillow is slow to import, so it is imported only to read files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nntrain.core.types import Array
from nntrain.data.inputs.array import ArrayInput
from nntrain.data.options import DataOptions

_LARGEST_SIDE = 64
_SURVEYED_IMAGES = 200


@dataclass(frozen=True)
class ImageInput(ArrayInput):
    """Images are stretched to one (height, width, channels), and are then arrays of pixels."""

    dtype: str = "uint8"

    @staticmethod
    def suiting(name: str, paths: Sequence[Path], options: DataOptions) -> "ImageInput":
        """Take the size and the channels from the options, or else from a sample of the images."""
        from nntrain.data.formats.images.decoding import survey

        sizes, grey = survey(paths[:: math.ceil(len(paths) / _SURVEYED_IMAGES)])
        size = options.image_size or _choose_size(*np.median(sizes, axis=0))
        height, width = (size, size) if isinstance(size, int) else size
        return ImageInput(name, (height, width, options.channels or (1 if grey else 3)))

    def read_files(self, paths: Sequence[Path], out: Array, done: int, total: int) -> None:
        """Decode into `out`. For progress, `done` of `total` images were read before these."""
        from nntrain.data.formats.images.decoding import decode_all

        decode_all(paths, out, done, total)


def _choose_size(height: float, width: float) -> tuple[int, int]:
    """The typical size, shrunk in proportion to what a CPU trains on in minutes."""
    shrink = _LARGEST_SIDE / math.sqrt(height * width)
    if shrink >= 1:
        return round(height), round(width)
    return 8 * max(1, round(height * shrink / 8)), 8 * max(1, round(width * shrink / 8))
