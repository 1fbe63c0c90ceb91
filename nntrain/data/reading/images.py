"""Data that comes as a folder of images, with one subfolder for each class."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nntrain.core.errors import InputError, SettingError
from nntrain.core.files import shown
from nntrain.core.notices import notices
from nntrain.core.types import Array, Shape
from nntrain.core.wording import listed
from nntrain.data.dataset import Dataset
from nntrain.data.encoding.base import Encoder
from nntrain.data.formats.array_files import is_array_file
from nntrain.data.formats.images.folders import (
    as_text,
    find_images,
    find_labelled,
    split_folders,
    unused_folders,
)
from nntrain.data.inputs import ImageInput
from nntrain.data.options import DataOptions, Source
from nntrain.data.reading.arrays import ArraySchema, refuse_table_settings
from nntrain.data.reading.cache import Allocator
from nntrain.data.reading.schema import Schema
from nntrain.tasks import TASKS, Classification

_CHUNK_VALUES = 1 << 23


class ImageSchema(Schema):
    kind: Literal["images"] = "images"
    shape: Shape
    pixel_range: tuple[float, float] | None = None

    @cached_property
    def inputs(self) -> tuple[ImageInput]:
        return (ImageInput("x", self.shape, pixel_range=self.pixel_range),)

    @property
    def holds_images(self) -> bool:
        return True

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"image_size": self.shape[:2], "channels": self.shape[-1]}

    def with_size(self, size: Shape) -> ImageSchema:
        shape = *size, self.shape[-1]
        return ImageSchema(target=self.target, shape=shape, pixel_range=self.pixel_range)

    def decoded(self, data: Dataset) -> Dataset:
        """These rows with their files read at this schema's size."""
        x = np.zeros((len(data), *self.shape), np.uint8)
        self.inputs[0].read_files(list(map(Path, data.contents["x"])), x, 0, len(x))
        return replace(data, x=x)

    def split(self, x: Array) -> list[Array]:
        return [x]

    def fit_encoder(self, data: Dataset, rows: Array, options: DataOptions) -> Encoder:
        return self.inputs[0].fit_encoder(data, rows, self.target, options)

    def chunks(
        self,
        source: Source,
        labelled: bool,
        keep: Sequence[str] = (),
        reading: Mapping[str, Any] | None = None,
    ) -> Iterator[Dataset]:
        if set(keep) - {"file"}:
            raise InputError("--keep needs a table: images have no columns. Leave it out.")
        given, (image,) = source.x, self.inputs
        labels: list[str] = []
        if isinstance(given, Path) and given.suffix.lower() in (".csv", ".parquet", ".xlsx"):
            raise InputError(f"{source}: is a table, but the model takes an image or a folder.")
        is_flat = isinstance(given, list | tuple) or len(getattr(given, "shape", ())) == 1
        if is_flat and isinstance(next(iter(given), None), str | Path):
            paths = [Path(path) for path in given]
        elif not isinstance(given, Path) or is_array_file(given):
            arrays = ArraySchema(target=self.target, shape=self.shape, dtype=image.dtype)
            for chunk in arrays.chunks(source, labelled):
                yield replace(chunk, x=image.from_array(chunk.x))
            return
        elif labelled and not self.target.target_is_input:
            parts = split_folders(given, classes := self.target.label_names)
            folder = parts.get("test") or parts.get("validation") or given
            paths, labels = find_labelled(folder, classes)
        else:
            paths = find_images(given)
        y = self.target.encode(np.array(labels), str(source)) if labels else np.empty(0)
        spellings = list(dict.fromkeys(labels))
        step = max(1, _CHUNK_VALUES // math.prod(self.shape))
        for start in range(0, len(paths), step):
            some = paths[start : start + step]
            x = np.empty((len(some), *self.shape), np.uint8)
            image.read_files(some, x, start, len(paths))
            kept = {"file": [as_text(shown(path)) for path in some]}
            own = x.reshape(len(x), -1) if self.target.target_is_input else y[start : start + step]
            yield Dataset(x, own, kept=kept, labels=spellings, contents=_files(some))


def read_training_images(options: DataOptions, allocate: Allocator) -> tuple[Schema, Dataset]:
    refuse_table_settings(options)
    if options.split == "time":
        raise SettingError(
            "cannot be time: images have no order in time. Remove it.", ("data", "split")
        )
    kind = TASKS[options.task or Classification.kind]
    if kind.cells != "labels" and not kind.target_is_input:
        message = "must be classification or reconstruct for a folder of images."
        raise SettingError(message, ("data", "task"))
    root, place = options.train.x, str(options.train)
    paths, labels = (find_images(root), []) if kind.target_is_input else find_labelled(root)
    if unused := unused_folders(options.train.x):
        notices.warning(
            f"{place}: {listed(path.name for path in unused)} beside it will not be used."
        )
    if labels:
        task = kind.from_column("folder", place, Counter(labels), options.labels(), "str")
    image = ImageInput.suiting("x", paths, options)
    x = allocate((len(paths), *image.shape), np.uint8)
    image.read_files(paths, x, 0, len(paths))
    if not labels:
        task = kind.from_array(x, place, options.labels())
    y = task.encode(np.array(labels), place) if labels else np.empty(0)
    schema = ImageSchema(target=task, shape=image.shape, pixel_range=image.pixel_range)
    return schema, Dataset(x, y, contents=_files(paths))


def _files(paths: Sequence[Path]) -> dict[str, Array]:
    return {"x": np.array([str(path) for path in paths], object)}
