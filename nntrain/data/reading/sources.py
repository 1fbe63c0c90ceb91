"""Choosing the reader for a source."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter

from nntrain.core.errors import InputError, SettingError
from nntrain.core.files import shown
from nntrain.core.notices import collecting
from nntrain.core.options import fold_name
from nntrain.data.dataset import Dataset, Text
from nntrain.data.formats.array_files import is_array_file
from nntrain.data.options import DataOptions, Source
from nntrain.data.reading.arrays import ArraySchema, read_training_arrays
from nntrain.data.reading.cache import Allocator, read_through_cache
from nntrain.data.reading.images import ImageSchema, read_training_images
from nntrain.data.reading.schema import Schema
from nntrain.data.reading.tables.schema import TableSchema
from nntrain.data.reading.text import TextSchema, is_language, read_tokens
from nntrain.tasks import Task
from nntrain.tasks.labels import label_key

AnySchema = Annotated[
    ArraySchema | ImageSchema | TableSchema | TextSchema, Field(discriminator="kind")
]


def read_training(options: DataOptions, keep_constant: bool = False) -> tuple[Schema, Dataset]:
    source = options.train
    require_present(source)
    if is_language(options):
        return _read_text(options, None)
    for name in ("context", "tokenizer"):
        if getattr(options, name) is not None:
            raise SettingError("is only for a text with no target. Remove it.", ("data", name))
    is_array = (
        is_array_file(source.x) if isinstance(source.x, Path) else isinstance(source.x, np.ndarray)
    )
    if hasattr(source.x, "columns") and source.y is not None:
        names: Any = "(target)"
        if np.ndim(source.y) == 2 and (count := np.shape(source.y)[1]) > 1:
            names = tuple(map(str, getattr(source.y, "columns", (f"y{i}" for i in range(count)))))
        options = options.model_copy(update={"target": options.target or names})
    elif is_array or source.y is not None:
        return read_training_arrays(options)

    def read(allocate: Allocator) -> tuple[Schema, Dataset]:
        if isinstance(source.x, Path) and source.x.is_dir():
            return read_training_images(options, allocate)
        from nntrain.data.reading.tables.training import (
            read_training_table,  # Arrow is slow to import.
        )

        return read_training_table(options, keep_constant, allocate)

    settings = options.what_is_read(), keep_constant
    schema, data = read_through_cache(options, settings, read, _parse_schema)
    if schema.target.target_is_input:
        data = replace(data, y=schema.target.encode(data.x, str(source)))
    return schema, data


def _read_text(options: DataOptions, saved: TextSchema | None) -> tuple[Schema, Text]:
    settings = options.what_is_read(), saved and saved.model_dump_json()
    schema, data = read_through_cache(
        options, settings, lambda allocate: read_tokens(options, allocate, saved), _parse_schema
    )
    return schema, Text.of(data.x, schema.target.answers)


def _parse_schema(raw: object) -> Schema:
    return TypeAdapter(AnySchema).validate_python(raw)


def read_training_like(saved: Schema, options: DataOptions) -> tuple[Schema, Dataset]:
    """Read inputs as a saved model reads them. Its target is kept too, if the new rows fit it."""
    require_present(options.train)
    if isinstance(saved, TextSchema):
        suits = options.task in (None, saved.target.kind) and not options.target
    else:
        suits = (options.task is None and bool(saved.all_columns)) or not is_language(options)
    if not suits:
        message = "cannot turn a language model into another kind, or the reverse. Remove it."
        raise SettingError(message, ("training", "init_from"))
    schema, options = saved.continued(options)
    if isinstance(schema, TextSchema):
        return _read_text(options, schema)
    task, train = schema.target, None
    names = [fold_name(own.name) for own in task.column_tasks()]
    same_name = list(map(fold_name, options.targets)) in ([], names)
    if same_name and options.task in (None, task.kind) and not _has_new_labels(task, options):
        rows = schema.as_training_rows(schema.read(options.train, options.reading()), options.train)
        if task.known(rows.y).all():
            schema = schema.model_copy(update={"target": task.with_positive(options.positive)})
            train = rows
    may_have_subjects = options.ignore and options.groups_alike_rows
    if train is not None and not (options.weight or options.split_by or may_have_subjects):
        return schema.covering(train), train
    # A new target, weights and split keys are found only by reading the data afresh.
    fresh_schema, fresh = read_training(options)
    if train is None:
        schema = schema.with_target_of(fresh_schema)
        train = schema.as_training_rows(
            schema.read(options.train, options.reading()), options.train
        )
    return schema.covering(train), replace(train, weights=fresh.weights, split_key=fresh.split_key)


def _has_new_labels(task: Task, options: DataOptions) -> bool:
    """A row's `y` cannot show that it has a new label, as it does for a new class."""
    if not task.empty_is_target or not options.targets:
        return False
    with collecting():
        found = read_training(options.model_copy(update={"task": task.kind}))[0].target
    return not set(map(label_key, found.label_names)) <= set(map(label_key, task.label_names))


def require_present(source: Source) -> None:
    if source.is_lost:
        raise InputError("The run's data was in memory and was not saved. Give the data again.")
    for path in source.paths:
        if not path.exists():
            raise InputError(f"{shown(path)}: there is no such file or folder. Check the path.")
        if not (path.is_file() or path.is_dir()):
            raise InputError(
                f"{shown(path)}: is a pipe, which can be read only once. Save it first."
            )
