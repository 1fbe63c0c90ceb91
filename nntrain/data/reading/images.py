"""Images as a model's data. They are stretched to one size, and stay uint8."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from nntrain.core.errors import InputError, SettingError
from nntrain.core.files import shown
from nntrain.core.types import Shape
from nntrain.data.dataset import Dataset, Schema
from nntrain.data.formats.array_files import is_array_file
from nntrain.data.formats.images.folders import as_text, find_images, find_labelled, split_folders
from nntrain.data.labels import class_target
from nntrain.data.options import DataOptions, Source
from nntrain.data.reading.arrays import ArraySchema, refuse_table_settings
from nntrain.data.reading.cache import Allocator

_LARGEST_SIDE = 64
_SURVEYED = 200
_CHUNK_VALUES = 1 << 23


class ImageSchema(Schema):
    kind: Literal["images"] = "images"
    shape: Shape
    dtype: ClassVar[str] = "uint8"

    def chunks(
        self,
        source: Source,
        labelled: bool,
        keep: Sequence[str] = (),
        reading: Mapping[str, Any] | None = None,
    ) -> Iterator[Dataset]:
        if set(keep) - {"file"}:
            raise InputError("--keep needs a table: images have no columns. Leave it out.")
        given = source.x
        if isinstance(given, list) and given and isinstance(given[0], str | Path):
            paths = [Path(path) for path in given]
        elif not isinstance(given, Path) or is_array_file(given):
            arrays = ArraySchema(target=self.target, shape=self.shape, dtype=self.dtype)
            yield from arrays.chunks(source, labelled)
            return
        elif labelled:
            parts = split_folders(given)
            paths, labels = find_labelled(
                parts.get("test") or parts.get("validation") or parts.get("train", given)
            )
        else:
            paths = find_images(given)
        from nntrain.data.formats.images.decoding import decode_all

        y = self.target.indices(labels) if labelled else np.empty(0)
        step = max(1, _CHUNK_VALUES // math.prod(self.shape))
        for start in range(0, len(paths), step):
            some = paths[start : start + step]
            x = np.empty((len(some), *self.shape), np.uint8)
            decode_all(some, x, start, len(paths))
            yield Dataset(
                x, y[start : start + step], kept={"file": [as_text(shown(path)) for path in some]}
            )


def read_training_images(options: DataOptions, allocate: Allocator) -> tuple[Schema, Dataset]:
    from nntrain.data.formats.images.decoding import decode_all, survey  # Pillow is slow to import.

    refuse_table_settings(options)
    if options.task == "regression":
        raise SettingError("must be classification for a folder of images.", ("data", "task"))
    paths, labels = find_labelled(options.train.x)
    target = class_target("folder", str(options.train), Counter(labels), options.positive)
    sizes, grey = survey(paths[:: -(-len(paths) // _SURVEYED)])
    size = options.image_size or _choose_size(*np.median(sizes, axis=0))
    shape = (
        *((size, size) if isinstance(size, int) else size),
        options.channels or (1 if grey else 3),
    )
    x = allocate((len(paths), *shape), np.uint8)
    decode_all(paths, x)
    return ImageSchema(target=target, shape=shape), Dataset(x, target.indices(labels))


def _choose_size(height: float, width: float) -> tuple[int, int]:
    """The typical size, shrunk in proportion to what a CPU trains on in minutes."""
    shrink = _LARGEST_SIDE / math.sqrt(height * width)
    if shrink >= 1:
        return round(height), round(width)
    return 8 * max(1, round(height * shrink / 8)), 8 * max(1, round(width * shrink / 8))
