"""Data that comes as an array of samples and an array of targets."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nntrain.core.errors import InputError, SettingError
from nntrain.core.notices import notices
from nntrain.core.types import Array, Shape
from nntrain.core.wording import counted, spell_shape
from nntrain.data.dataset import Dataset, Schema
from nntrain.data.formats.array_files import read_array, read_npz
from nntrain.data.labels import Target, class_target, infer_task
from nntrain.data.options import DataOptions, Source

_CHUNK_VALUES = 1 << 24
_LARGEST = 1e30


class ArraySchema(Schema):
    kind: Literal["arrays"] = "arrays"
    shape: Shape
    dtype: str

    def chunks(
        self,
        source: Source,
        labelled: bool,
        keep: Sequence[str] = (),
        reading: Mapping[str, Any] | None = None,
    ) -> Iterator[Dataset]:
        if keep:
            raise InputError("--keep needs a table: arrays have no named columns. Leave it out.")
        x = _samples(load_array(source.x, "x"), source, self.shape)
        data = Dataset(x, np.empty(0))
        if labelled:
            x, y = _pair(source, x)
            data = Dataset(x, _encode_targets(y, self.target, source))
        step = max(1, _CHUNK_VALUES // int(np.prod(self.shape)))
        for start in range(0, len(data), step):
            yield Dataset(data.x[start : start + step], data.y[start : start + step])


def read_training_arrays(options: DataOptions) -> tuple[Schema, Dataset]:
    source = options.train
    refuse_table_settings(options)
    stored = load_array(source.x, "x")
    x, y = _pair(source, _samples(stored, source))
    y = y if options.task == "regression" else _from_one_hot(y)
    numeric = y.dtype.kind in "iuf"
    task = options.task or (
        "regression" if y.ndim > 1 else infer_task(y.astype(float)) if numeric else "classification"
    )
    if task == "regression":
        target = Target(name="y", width=y[0].size)
    else:
        labels, counts = np.unique(y, return_counts=True)
        names = dict(zip(labels.astype(str).tolist(), counts.tolist(), strict=True))
        dtype = y.dtype.name if y.dtype.kind in "iufb" else "str"
        target = class_target("y", str(source), names, options.positive, dtype)
    schema = ArraySchema(target=target, shape=x.shape[1:], dtype=stored.dtype.name)
    return schema, Dataset(x, _encode_targets(y, target, source))


def refuse_table_settings(options: DataOptions) -> None:
    for name in ("target", "ignore", "columns", "weight", "split_by"):
        if getattr(options, name):
            message = f"names columns, but {options.train} is not a table. Remove it."
            raise SettingError(message, ("data", name))


def load_array(given: Any, name: str) -> Array:
    if isinstance(given, Path):
        return read_npz(given, name) if given.suffix.lower() == ".npz" else read_array(given)
    return np.asarray(given)


def _samples(x: Array, source: Source, shape: Shape | None = None) -> Array:
    if x.dtype.kind not in "biuf" or not x.ndim or not x.size:
        raise InputError(
            f"{source}: x must hold rows of numbers, but has type {x.dtype} and shape {x.shape}."
        )
    if shape is None:
        shape = x.shape[1:] or (1,)
    elif x.shape == shape:
        x = x[None]
    if [side for side in x.shape[1:] if side != 1] != [side for side in shape if side != 1]:
        raise InputError(
            f"{source}: has samples of {spell_shape(x.shape[1:])}, but the model takes "
            f"{spell_shape(shape)}. Reshape x to {('rows', *shape)}."
        )
    if x.dtype not in (np.uint8, np.float32, np.float64):
        x = x.astype(np.float32 if x.dtype.itemsize <= 2 else np.float64)
    x = np.require(x.reshape(-1, *shape), requirements=["C", "A"])
    if x.dtype.kind == "f" and max(np.fmax.reduce(x, None), -np.fmin.reduce(x, None)) > _LARGEST:
        row = np.argwhere(np.abs(x) > _LARGEST)[0, 0]
        raise InputError(f"{source}: x[{row}] is infinite or past {_LARGEST}. Use NaN for a gap.")
    return x


def _pair(source: Source, x: Array) -> tuple[Array, Array]:
    is_archive = isinstance(source.x, Path) and source.x.suffix.lower() == ".npz"
    if source.y is None and not is_archive:
        raise InputError(f"{source}: has no targets. Give {{x: FILE, y: FILE}}, or a .npz file.")
    y = load_array(source.x if source.y is None else source.y, "y")
    if y.ndim not in (1, 2) or len(y) != len(x) or not y.size or y.dtype.kind not in "biufUSO":
        raise InputError(
            f"{source}: x has {counted(len(x), 'row')}, so y must hold as many labels or rows of "
            f"numbers, but it has type {y.dtype} and shape {y.shape}."
        )
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.dtype.kind == "O":
        y = np.array(["" if label is None or label != label else label for label in y.tolist()])
    if y.dtype.kind == "S":
        y = np.strings.decode(y, errors="replace")
    if y.dtype.kind == "f" and (np.abs(y) > _LARGEST).any():
        raise InputError(f"{source}: y is infinite or past {_LARGEST}. Use NaN for a gap.")
    gaps = (y == "" if y.dtype.kind == "U" else y != y).reshape(len(y), -1).any(axis=1)
    if gaps.all():
        raise InputError(f"{source}: has no rows with a target. Add some.")
    if gaps.any():
        notices.warning(f"{source}: left out {counted(int(gaps.sum()), 'row')} without a target.")
        return x[~gaps], y[~gaps]
    return x, y


def _from_one_hot(y: Array) -> Array:
    one_hot = y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all()
    return y.argmax(axis=1) if one_hot else y


def _encode_targets(y: Array, target: Target, source: Source) -> Array:
    if target.classes is None:
        if y.dtype.kind == "U" or y[0].size != target.width:
            wanted = counted(target.width, "number")
            raise InputError(f"{source}: regression needs {wanted} for each row of y. Check y.")
        return y.reshape(len(y), -1).astype(np.float64)
    if (y := _from_one_hot(y)).ndim > 1:
        raise InputError(f"{source}: classification needs one label for each row of y. Check y.")
    labels, inverse = np.unique(y, return_inverse=True)
    indices: Array = target.indices(labels.astype(str).tolist())[inverse]
    return indices
