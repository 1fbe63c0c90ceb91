"""Reading a training table: one pass samples it to decide the columns, and another reads it."""

import math

import numpy as np

from nntrain.core.errors import InputError, SettingError
from nntrain.core.notices import report_progress
from nntrain.core.types import Array
from nntrain.core.wording import listed, quoted, suggest
from nntrain.data.dataset import Dataset
from nntrain.data.formats.tables.cells import CategoryReader, CellReader
from nntrain.data.formats.tables.numbers import GAPS, is_number
from nntrain.data.formats.tables.opening import open_table
from nntrain.data.formats.tables.rows import read_rows
from nntrain.data.formats.tables.table import Table, distinct
from nntrain.data.inputs import (
    COLUMNS,
    CategoryColumn,
    Column,
    InputColumn,
    NumberColumn,
    UnusedColumn,
)
from nntrain.data.options import DataOptions, Reading
from nntrain.data.reading.cache import Allocator
from nntrain.data.reading.tables.kinds import infer_kind
from nntrain.data.reading.tables.sampling import Sample, draw_sample
from nntrain.data.reading.tables.schema import SAVED_SETTINGS, TableSchema
from nntrain.data.reading.tables.spelling import settle_spellings
from nntrain.data.reading.tables.targets import TARGET_READERS, TargetReader, label_dtype
from nntrain.tasks import TASKS, Classification, Task
from nntrain.tasks.inference import infer_task
from nntrain.tasks.labels import label_key


def read_training_table(
    options: DataOptions, keep_constant: bool, allocate: Allocator
) -> tuple[TableSchema, Dataset]:
    table = open_table(options.train, options, [options.target] if options.target else [])
    if options.target is None:
        raise InputError(
            f"{table.label}: say which column to predict, with --target or data.target. "
            f"It has {listed(table.names, 30)}."
        )
    target_at = _locate(table, options.target, "target")
    sample = draw_sample(table)
    columns = _decide_columns(table, sample, options, target_at, keep_constant)
    target_column = columns.pop(target_at)
    kind = _choose_task(table, sample, options, target_at, target_column)
    numeric_labels = target_column.numeric
    gaps = GAPS if numeric_labels else frozenset({""})
    targets = TARGET_READERS[kind.cells](table, target_at, target_column, gaps)
    readers = [
        column.reader(table, index, training=True)
        for index, column in columns.items()
        if isinstance(column, InputColumn)
    ]
    if not readers:
        notes = ", ".join(f"{quoted(c.name)} is {c.note}" for c in list(columns.values())[:5])
        raise InputError(
            f"{table.label}: no column is left to learn from ({notes or 'there is only the target'}"
            "). Check the delimiter, or give kinds in data.columns."
        )
    extra_columns = _extra_columns(table, sample, options)
    extras = {key: reader for key, (_, reader) in extra_columns.items()}
    read_columns = [columns[reader.index] for reader in readers]
    read_columns += [targets.column, *(column for column, _ in extra_columns.values())]
    summable = np.array([column.numeric for column in read_columns])
    x, rest, rows = _read_all(
        table, sample, readers, targets, list(extras.values()), summable, allocate
    )
    table.report_left_out()

    targets.check_labels()
    dtype = label_dtype(sample.cells[target_at])
    task = kind.from_column(targets.name, table.label, targets.counts, options.positive, dtype)
    y = targets.encode(task, rest[:, 0])
    extra = {key: rest[:, position].copy() for position, key in enumerate(extras, start=1)}
    for key, values in extra.items():
        wrong, needed = np.isnan(values), "a time"
        if key == "weight":
            wrong, needed = wrong | (values < 0), "a weight of 0 or more"
        if wrong.any():
            raise InputError(
                f"{table.place(int(rows[wrong.argmax()]))}: column {quoted(getattr(options, key))} "
                f"needs {needed} in every row, for data.{key}. Fill it in, or delete the row."
            )
    for reader in readers:
        if learned := reader.learned():
            column = columns[reader.index]
            columns[reader.index] = column.model_validate(column.model_dump() | learned)
    saved = {key: getattr(options, key) for key in SAVED_SETTINGS}
    if not options.header:  # Later files may lack the target, which would shift the numbering.
        saved["names"] = table.names
    schema = TableSchema.model_validate(
        {
            "target": task,
            "columns": tuple(columns.values()),
            "target_column": targets.column,
            "numeric_labels": numeric_labels,
            "reading": Reading(**saved),
            "written_names": tuple(table.written_names),
            "delimiter": table.delimiter,
        }
    )
    return schema, Dataset(x, y, extra.get("weight"), extra.get("split_by"))


def _locate(table: Table, name: str, *key: str | int) -> int:
    if (index := table.find(name)) is None:
        message = f"names {quoted(name)}, which {table.label} lacks. {suggest(name, table.names)}"
        raise SettingError(message, ("data", *key))
    return index


def _decide_columns(
    table: Table, sample: Sample, options: DataOptions, target_at: int, keep_constant: bool
) -> dict[int, Column]:
    given: dict[int, tuple[str, str]] = {}
    if options.weight is not None:
        given[_locate(table, options.weight, "weight")] = "unused", "the weights"
    if options.split == "group" and options.split_by is not None:
        given[_locate(table, options.split_by, "split_by")] = "unused", "the groups"
    for name, kind in options.columns.items():
        given[_locate(table, name, "columns", name)] = kind, "ignored" if kind == "unused" else ""
    for position, name in enumerate(options.ignore):
        given[_locate(table, name, "ignore", position)] = "unused", "ignored"
    if target_at in given:
        message = "is also ignored or given another role. A target's kind is set by data.task."
        raise SettingError(message, ("data", "target"))
    columns: dict[int, Column] = {}
    for index, name in enumerate(table.names):
        if index in given:
            chosen, note = given[index]
            columns[index] = COLUMNS[chosen](name=name, kind=chosen, note=note)
        else:
            columns[index] = infer_kind(name, sample.cells[index], options.missing or ())
    if options.task is not None:
        if TASKS[options.task].cells == "numbers":
            columns[target_at] = NumberColumn(name=table.names[target_at])
        elif not _all_numbers(table, target_at, columns[target_at], sample):
            columns[target_at] = CategoryColumn(name=table.names[target_at])
    columns = settle_spellings(table, columns, sample.cells, sample.rows, same_dialect=False)
    for index, column in columns.items():
        if index not in given and index != target_at and isinstance(column, InputColumn):
            values = sample.read(column.reader(table, index, training=True))
            reason = column.why_unusable(values, sample.cells[index], sample.table_rows)
            if reason is not None and not (reason == "constant" and keep_constant):
                columns[index] = UnusedColumn(name=column.name, note=reason)
    return columns


def _all_numbers(table: Table, index: int, column: Column, sample: Sample) -> bool:
    texts = distinct(sample.cells[index])[0]
    gaps = GAPS | {label_key(text) for text in table.reading.missing or ()}
    numbers = all(is_number(text) or label_key(text) in gaps for text in texts)
    return column.numeric and numbers


def _choose_task(
    table: Table, sample: Sample, options: DataOptions, index: int, column: Column
) -> type[Task]:
    if not column.can_be_target:
        raise SettingError(
            f"names {quoted(column.name)}, which holds neither numbers nor labels. Choose another, "
            "or set data.task: classification.",
            ("data", "target"),
        )
    inferred = Classification.kind
    if column.numeric and isinstance(column, InputColumn):
        texts = distinct(sample.cells[index])[0]
        if not any(text[:1] == "0" and text[1:].isdigit() for text in texts):  # 007 is a code.
            inferred = infer_task(sample.read(column.reader(table, index)))
    return TASKS[options.task or inferred]


def _extra_columns(
    table: Table, sample: Sample, options: DataOptions
) -> dict[str, tuple[Column, CellReader]]:
    """The columns that `data.weight` and `data.split_by` name, each with its reader."""
    extras: dict[str, tuple[Column, CellReader]] = {}
    for key, kinds in (("weight", ["number"]), ("split_by", ["date", "number"])):
        if (name := getattr(options, key)) is None:
            continue
        index = _locate(table, name, key)
        if key == "split_by" and options.split == "group":
            groups = CategoryReader(table, index, name, {}, {}, math.inf)
            extras[key] = CategoryColumn(name=name), groups
            continue
        column = infer_kind(name, sample.cells[index], options.missing or ())
        if column.kind not in kinds:
            wanted = " or ".join(f"{kind}s" for kind in kinds)
            raise SettingError(f"needs {wanted}, but {quoted(name)} holds none.", ("data", key))
        column = settle_spellings(table, {index: column}, sample.cells, sample.rows, False)[index]
        assert isinstance(column, InputColumn)
        extras[key] = column, column.reader(table, index)
    return extras


def _read_all(
    table: Table,
    sample: Sample,
    inputs: list[CellReader],
    targets: TargetReader,
    extras: list[CellReader],
    summable: Array,
    allocate: Allocator,
) -> tuple[Array, Array, Array]:
    """Read the rows that have a target. `summable` marks the columns that a totals row would add.

    Returns their inputs, their target followed by the extra columns, and their row numbers.
    """
    others = [targets, *extras]
    x = allocate((sample.table_rows, len(inputs)), np.float64)
    rest = np.empty((sample.table_rows, len(others)))
    has_target = np.zeros(sample.table_rows, bool)
    readers = [*inputs, *others]
    sums = np.zeros(len(readers))
    seen = kept = 0
    whole = len(sample.rows) == sample.table_rows
    for values, _ in read_rows([sample.cells] if whole else table.chunks(), readers):
        if seen + len(values) > sample.table_rows:
            raise InputError(f"{table.label}: grew while it was being read. Try again.")
        present = ~np.isnan(values[:, len(inputs)])
        has_target[seen : seen + len(values)] = present
        seen += len(values)
        report_progress("Reading rows", seen, sample.table_rows)
        sums += np.nansum(values, axis=0)
        last = values[-1]
        values = values if present.all() else values[present]
        x[kept : kept + len(values)] = values[:, : len(inputs)]
        rest[kept : kept + len(values)] = values[:, len(inputs) :]
        kept += len(values)
        targets.check_size()
    table.left_out["without a target"] += seen - kept
    numbers = summable & (np.abs(last) > 1)
    adds_up = np.isclose(2 * last, sums, rtol=1e-4, atol=0)[numbers]
    if (
        table.edited_by_hand
        and has_target[-1]
        and seen > 5
        and adds_up.sum() >= max(2, len(adds_up) / 2)
        and table.drops_totals(seen - 1, "its numbers are the sums of those above")
    ):
        kept, has_target[-1] = kept - 1, False
    if not kept:
        raise InputError(f"{table.label}: has no rows with a target. Add some.")
    return x[:kept], rest[:kept], np.flatnonzero(has_target)
