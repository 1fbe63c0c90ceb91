"""Data that comes as an array of samples and an array of targets."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from nntrain.core.errors import InputError, SettingError
from nntrain.core.notices import notices
from nntrain.core.types import Array, Shape
from nntrain.core.wording import counted
from nntrain.data.dataset import Dataset, subsample
from nntrain.data.encoding.base import Encoder
from nntrain.data.formats.array_files import load_array
from nntrain.data.formats.tables.numbers import LARGEST
from nntrain.data.inputs import ArrayInput
from nntrain.data.options import DataOptions, Source
from nntrain.data.reading.schema import Schema
from nntrain.data.sentinels import refuse_sentinel
from nntrain.layers.steps import real_lengths
from nntrain.tasks import TASKS, Classification, Tagging
from nntrain.tasks.inference import infer_array_task

_CHUNK_VALUES = 1 << 24
_COMPARED_VALUES = 1 << 18
_IMAGE_LIKENESS = 0.8


class ArraySchema(Schema):
    kind: Literal["arrays"] = "arrays"
    shape: Shape
    dtype: str
    sequences: bool = Field(default=False, exclude_if=lambda sequences: not sequences)
    padding_token: int | None = Field(default=None, exclude_if=lambda token: token is None)

    @cached_property
    def inputs(self) -> tuple[ArrayInput]:
        return (ArrayInput("x", self.shape, self.dtype, self.sequences),)

    @property
    def holds_images(self) -> bool:
        return _has_image_shape(self.shape) and not self.sequences

    @property
    def holds_sequences(self) -> bool:
        return self.sequences

    def with_padding(self, data: Dataset, token: int | None) -> tuple[Self, Dataset]:
        same = {"shape": self.shape, "dtype": self.dtype, "sequences": True, "padding_token": token}
        task = self.target.for_sequences(data.y, _real_steps(data.x, self.shape[0], token))
        schema = self.model_validate(same | {"target": task})
        return schema, schema._without_padded_targets(data)

    def as_training_rows(self, data: Dataset, source: Source) -> Dataset:
        """Training steps need the length that the network was built for."""
        if (steps := self.shape[0]) == data.x.shape[1]:
            return data
        padding = np.nan if self.padding_token is None else self.padding_token
        if (longest := real_lengths(data.x, padding).max()) > steps:
            raise InputError(
                f"{source}: has a sequence of {longest:,} steps, but the saved model trains on at "
                f"most {steps:,}. Shorten it, or train without --init-from."
            )
        x = _with_steps(data.x, steps, padding)
        return replace(data, x=np.ascontiguousarray(x, np.result_type(data.x, np.float32)))

    def _without_padded_targets(self, data: Dataset) -> Dataset:
        if not self._answers_each_step or self.target.target_is_input:
            return data
        real = _real_steps(data.x, self.shape[0], self.padding_token)
        return replace(data, y=self.target.without_padding(data.y, real))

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
        if keep:
            raise InputError("--keep needs a table: arrays have no named columns. Leave it out.")
        x, y = self.inputs[0].read(load_array(source.x, "x"), source), np.empty(0)
        if self.sequences and (
            empty := int(np.isnan(np.fmax.reduce(x.reshape(len(x), -1), 1)).sum())
        ):
            notices.warning(
                f"{source}: has {counted(empty, 'empty sequence')}. Any answer is a guess."
            )
        labels: list[str] = []
        if labelled:
            raw = x
            if not self.target.target_is_input:
                x, raw = _with_targets(source, x, (reading or {}).get("legacy", False))
            if self._answers_each_step and raw.shape[1:2] == x.shape[1:2]:
                raw = _with_steps(raw, self.shape[0], _no_target(raw))
            y = self.target.encode(raw, str(source))
            labels = [str(label) for label in np.unique(raw[:100])]
        step = max(1, _CHUNK_VALUES // math.prod(self.shape))
        for start in range(0, len(x), step):
            chunk = Dataset(x[start : start + step], y[start : start + step], labels=labels)
            yield self._without_padded_targets(chunk) if labelled else chunk

    @property
    def _answers_each_step(self) -> bool:
        return self.sequences and self.target.answers_each_of(self.shape[0])


def read_training_arrays(options: DataOptions) -> tuple[Schema, Dataset]:
    source = options.train
    refuse_table_settings(options)
    stored = load_array(source.x, "x")
    samples = ArrayInput("x", stored.shape[1:] or (1,), stored.dtype.name)
    x = raw = samples.read(stored, source)
    if not (options.task and TASKS[options.task].target_is_input):
        x, raw = _with_targets(source, x, options.legacy)
    sequences = not options.legacy and _are_sequences(x, options.sequences)
    labels = raw
    if sequences and raw.shape[1:] == x.shape[1:2] and raw.dtype.kind != "b":
        # Whatever stands at the padding must not become a class.
        real = _real_steps(x, x.shape[1], None)
        labels = raw if real.all() else np.where(real, raw, _no_target(raw))
    kind = TASKS[options.task or infer_array_task(labels, samples.shape)]
    if (
        raw.ndim == 1
        and raw.dtype.kind in "if"
        and options.suspects_gap_codes
        and options.task != Classification.kind
    ):
        refuse_sentinel(raw.astype(float), str(source), "y", "write NaN for {}")
    task = kind.from_array(labels if kind is Tagging else raw, str(source), options.labels())
    schema = ArraySchema(target=task, shape=samples.shape, dtype=samples.dtype)
    data = Dataset(x, task.encode(raw, str(source)))
    return schema.with_padding(data, None) if sequences else (schema, data)


def _real_steps(x: Array, steps: int, token: int | None) -> Array:
    """Which of each row's first `steps` are not padding, which is `token` or else NaN."""
    lengths = real_lengths(x, np.nan if token is None else token)
    return np.asarray(np.arange(steps) < lengths[:, None])


def _no_target(y: Array) -> str | float:
    return "" if y.dtype.kind == "U" else np.nan


def _with_steps(values: Array, steps: int, filler: str | float) -> Array:
    """Cut or pad each row to a number of steps."""
    if values.shape[1] >= steps:
        return values[:, :steps]
    padding = np.full((len(values), steps - values.shape[1], *values.shape[2:]), filler)
    return np.concatenate([values, padding], axis=1)


def _has_image_shape(shape: Shape) -> bool:
    return len(shape) in (2, 3) and min(shape[:2]) >= 8 and math.prod(shape[2:]) <= 4


def _are_sequences(x: Array, given: bool | None) -> bool:
    """Samples with two axes are sequences or grey images. Only sequences are padded with NaN, and
    only in an image are neighbouring columns more alike than distant ones.
    """
    if given and x.ndim != 3:
        raise SettingError("needs x of (rows, steps, channels). Remove it.", ("data", "sequences"))
    if given is not None or x.ndim != 3:
        return bool(given)
    if not _has_image_shape(x.shape[1:]) or np.isnan(x[:, -1]).all(axis=1).any():
        return True
    if x.dtype == np.uint8:
        return False
    sample = x[subsample(np.arange(len(x)), max(16, _COMPARED_VALUES // x[0].size))].astype(float)
    sample = np.nan_to_num(sample)
    sample -= sample.mean(axis=(0, 1))
    near, far = (
        np.mean((sample - np.roll(sample, by, 2))[..., 1:] ** 2) for by in (1, x.shape[2] // 3)
    )
    return bool(near > _IMAGE_LIKENESS * far)


def refuse_table_settings(options: DataOptions) -> None:
    for name in ("target", "ignore", "columns", "weight", "split_by"):
        if getattr(options, name):
            message = f"names columns, but {options.train} is not a table. Remove it."
            raise SettingError(message, ("data", name))


def _with_targets(source: Source, x: Array, legacy: bool) -> tuple[Array, Array]:
    """Read the raw targets that go with `x`, and leave out the rows that have none."""
    is_archive = isinstance(source.x, Path) and source.x.suffix.lower() == ".npz"
    if source.y is None and not is_archive:
        raise InputError(
            f"{source}: has no targets. Give {{x: FILE, y: FILE}} or a .npz file, or for an "
            "autoencoder set data.task: reconstruct."
        )
    y = load_array(source.x if source.y is None else source.y, "y")
    if not y.ndim or len(y) != len(x) or not y.size or y.dtype.kind not in "biufUSO":
        raise InputError(
            f"{source}: x has {counted(len(x), 'row')}, so y must hold as many labels or rows of "
            f"numbers, but it has type {y.dtype} and shape {y.shape}."
        )
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.dtype.kind == "O":
        labels = ["" if label is None or label != label else label for label in y.flat]
        y = np.array(labels).reshape(y.shape)
    if y.dtype.kind == "S":
        y = np.strings.decode(y, errors="replace")
    if y.dtype.kind == "f" and (np.abs(y) > LARGEST).any():
        raise InputError(f"{source}: y is infinite or past {LARGEST}. Use NaN for a gap.")
    missing = (y == "" if y.dtype.kind == "U" else y != y).reshape(len(y), -1)
    gaps = missing.any(axis=1) if legacy else missing.all(axis=1)
    if gaps.all():
        raise InputError(f"{source}: has no rows with a target. Add some.")
    if gaps.any():
        notices.warning(f"{source}: left out {counted(int(gaps.sum()), 'row')} without a target.")
        return x[~gaps], y[~gaps]
    return x, y
