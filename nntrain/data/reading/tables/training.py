"""Reading a training table: one pass samples it to decide the columns, and another reads it."""

import math
import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from nntrain.core.errors import InputError, Problems, SettingError
from nntrain.core.notices import notices, report_progress
from nntrain.core.types import Array
from nntrain.core.wording import listed, quoted
from nntrain.data.dataset import Dataset
from nntrain.data.formats.tables.cells import (
    CategoryReader,
    CellReader,
    MappingReader,
    plain_numbers,
    sampled_texts,
)
from nntrain.data.formats.tables.numbers import GAPS
from nntrain.data.formats.tables.opening import open_table
from nntrain.data.formats.tables.rows import read_rows
from nntrain.data.formats.tables.table import Table
from nntrain.data.inputs import (
    CategoryColumn,
    Column,
    InputColumn,
    NumberColumn,
    UnitColumn,
)
from nntrain.data.options import DataOptions, Reading
from nntrain.data.reading.cache import Allocator
from nntrain.data.reading.tables.choosing_task import are_ticks, choose_task, joined_task
from nntrain.data.reading.tables.contents import Contents
from nntrain.data.reading.tables.kinds import infer_kind
from nntrain.data.reading.tables.roles import column_of, decide_columns, locate
from nntrain.data.reading.tables.sampling import Sample, draw_sample
from nntrain.data.reading.tables.schema import SAVED_SETTINGS, TableSchema
from nntrain.data.reading.tables.spelling import settle_spellings
from nntrain.data.reading.tables.subjects import subject_column
from nntrain.data.reading.tables.targets import (
    TARGET_READERS,
    NoTargetReader,
    TargetReaders,
    label_dtype,
)
from nntrain.tasks import Reconstruction, Task


def read_training_table(
    options: DataOptions, keep_constant: bool, allocate: Allocator
) -> tuple[TableSchema, Dataset]:
    table = open_table(options.train, options, options.targets)
    reconstructs = options.task == Reconstruction.kind
    if options.target is None and not reconstructs:
        hint = " For a language model, set data.task: language." if len(table.names) == 1 else ""
        raise InputError(
            f"{table.label}: say which column to predict, with --target or data.target. "
            f"It has {listed(table.names, 30)}.{hint}"
        )
    if options.target is not None and reconstructs:
        message = "does not go with task: reconstruct. Remove it, or list it in data.ignore."
        raise SettingError(message, ("data", "target"))
    target_at = [locate(table, name, "target") for name in options.targets]
    if len(set(target_at)) < len(target_at):
        raise SettingError("names a column twice. Remove one.", ("data", "target"))
    sample = draw_sample(table)
    by_index = decide_columns(table, sample, options, target_at, keep_constant)
    targets, kinds, numeric_labels = TargetReaders(), [], []
    for index in target_at:
        column = by_index.pop(index)
        kinds.append(kind := choose_task(table, sample, options, index, column))
        numeric_labels.append(column.numeric)
        gaps = GAPS if column.numeric else frozenset({""})
        is_ticked = len(target_at) > 1 and are_ticks(
            sampled_texts(sample.cells[index], table.reading)
        )
        if kind.empty_is_target or is_ticked:
            gaps -= {""}
        targets.append(TARGET_READERS[kind.cells](table, index, column, gaps))
    if reconstructs:
        targets, numeric_labels = TargetReaders([NoTargetReader(table)]), [True]
        _require_numbers(table, by_index)
    columns = list(_with_derived(by_index, table.names))
    inputs = [(index, column) for index, column in columns if isinstance(column, InputColumn)]
    readers = [column.reader(table, index, training=True) for index, column in inputs]
    extra_columns = _extra_columns(table, sample, options)
    if target_at and options.groups_alike_rows and options.split in ("stratified", "random"):
        cells = sample.cells[target_at[0]]
        found = subject_column(sample, by_index, cells, kinds[0].cells == "labels")
        extra_columns |= _subjects(table, found)
    extras = {key: reader for key, (_, reader) in extra_columns.items()}
    read_columns: list[Column] = [column for _, column in inputs]
    read_columns += [own.column for own in targets] + [
        column for column, _ in extra_columns.values()
    ]
    summable = np.array([column.numeric for column in read_columns])
    contents = Contents(table, inputs)
    x, rest, rows, ranges = _read_all(
        table, sample, readers, targets, list(extras.values()), summable, allocate, contents
    )
    table.report_left_out()

    task: Task
    if reconstructs:
        names = tuple(column.name for _, column in inputs)
        task = Reconstruction(name="x", width=len(names), columns=names)
    else:
        parts, labels = [], options.labels()
        for kind, own in zip(kinds, targets, strict=True):
            own.check_labels()
            dtype = label_dtype(sample.cells[own.index])
            parts.append(kind.from_column(own.name, table.label, own.counts, labels, dtype))
        task = joined_task(parts, rest[:, : len(targets)], options)
    y = targets.encode(task, rest[:, : len(targets)])
    extra = {key: rest[:, at].copy() for at, key in enumerate(extras, start=len(targets))}
    if "subject" in extra:  # A row without an id is a subject of its own.
        ids = extra.pop("subject")
        extra["split_by"] = np.where(np.isnan(ids), -1 - np.arange(len(ids)), ids)
    for key, values in extra.items():
        wrong, needed = np.isnan(values), "a time"
        if key == "weight":
            wrong, needed = wrong | (values < 0), "a weight of 0 or more"
        if wrong.any():
            raise InputError(
                f"{table.place(int(rows[wrong.argmax()]))}: column {quoted(getattr(options, key))} "
                f"needs {needed} in every row, for data.{key}. Fill it in, or delete the row."
            )
    learned: dict[str, Column] = {}
    for (_, column), reader, (low, high) in zip(inputs, readers, ranges.tolist(), strict=True):
        extent = {"training_range": (low, high)} if column.continuous and low <= high else {}
        learned[column.name] = column.model_copy(update=reader.learned() | extent)
    saved = {key: getattr(options, key) for key in SAVED_SETTINGS}
    saved["header_notes"] = sorted({*table.notes, *(options.header_notes or ())} - {""})
    if not options.header:  # Later files may lack the target, which would shift the numbering.
        saved["names"] = table.names
    schema = TableSchema.model_validate(
        {
            "target": task,
            "columns": tuple(learned.get(column.name, column) for _, column in columns),
            "target_column": targets[0].column,
            "numeric_labels": numeric_labels[0],
            "more_targets": [
                (own.column, numeric_labels[at]) for at, own in enumerate(targets) if at
            ],
            "reading": Reading(**saved),
            "written_names": tuple(table.written_names),
            "delimiter": table.delimiter,
        }
    )
    return schema, Dataset(
        x, y, extra.get("weight"), extra.get("split_by"), contents=contents.take(rows)
    )


def _require_numbers(table: Table, columns: dict[int, Column]) -> None:
    others = [c.name for c in columns.values() if isinstance(c, InputColumn) and not c.numeric]
    if others:
        raise InputError(
            f"{table.label}: only numbers can be reconstructed, and {listed(others)} cannot. "
            "Leave them out with --ignore."
        )


def _with_derived(columns: dict[int, Column], taken: Sequence[str]) -> Iterator[tuple[int, Column]]:
    for index, column in columns.items():
        yield index, column
        if isinstance(column, NumberColumn) and len(column.units) > 1:
            yield index, UnitColumn.of(column, taken)


def _subjects(table: Table, index: int | None) -> dict[str, tuple[Column, CellReader]]:
    if index is None:
        return {}
    name = table.names[index]
    notices.info(
        f"{table.label}: rows with the same {quoted(name)} share a fold, so the score is for new "
        "ones. To split them freely, set data.keep_together: false."
    )
    return {"subject": (CategoryColumn(name=name), MappingReader(table, index, name, _id_number))}


def _id_number(text: str) -> float:
    """Two ids seldom get the same number, and then they only share a fold."""
    return zlib.crc32(text.casefold().encode()) if text.lower() not in GAPS else math.nan


def _extra_columns(
    table: Table, sample: Sample, options: DataOptions
) -> dict[str, tuple[Column, CellReader]]:
    """The columns that `data.weight` and `data.split_by` name, each with its reader."""
    extras: dict[str, tuple[Column, CellReader]] = {}
    for key, kinds in (("weight", ["number"]), ("split_by", ["date", "number"])):
        if (name := getattr(options, key)) is None:
            continue
        index = locate(table, name, key)
        if key == "split_by" and options.split == "group":
            groups = CategoryReader(table, index, name, {}, {}, math.inf)
            extras[key] = CategoryColumn(name=name), groups
            continue
        kind = infer_kind(name, sample.cells[index], table.reading)
        if kind not in kinds and plain_numbers(sample.cells[index], None) is not None:
            kind = "number"
        if kind not in kinds:
            wanted = " or ".join(f"{own}s" for own in kinds)
            raise SettingError(f"needs {wanted}, but {quoted(name)} holds none.", ("data", key))
        problems, alone = Problems(), {index: column_of(table, sample, index, kind)}
        settled = settle_spellings(table, alone, sample.cells, sample.rows, False, problems)
        problems.raise_any()
        column = settled[index]
        assert isinstance(column, InputColumn)
        extras[key] = column, column.reader(table, index)
    return extras


def _read_all(
    table: Table,
    sample: Sample,
    inputs: list[CellReader],
    targets: TargetReaders,
    extras: list[CellReader],
    summable: Array,
    allocate: Allocator,
    contents: Contents,
) -> tuple[Array, Array, Array, Array]:
    """Read the rows that have a target. `summable` marks the columns that a totals row would add.

    Returns their inputs, their target followed by the extra columns, their row numbers, and each
    input's lowest and highest value.
    """
    others = [*targets, *extras]
    x = allocate((sample.table_rows, len(inputs)), np.float64)
    rest = np.empty((sample.table_rows, len(others)))
    has_target = np.zeros(sample.table_rows, bool)
    readers = [*inputs, *others]
    sums = np.zeros(len(readers))
    low, high = np.full(len(readers), np.inf), np.full(len(readers), -np.inf)
    seen = kept = 0
    whole = len(sample.rows) == sample.table_rows
    for values, chunk in read_rows([sample.cells] if whole else table.chunks(), readers):
        if seen + len(values) > sample.table_rows:
            raise InputError(f"{table.label}: grew while it was being read. Try again.")
        contents.add(chunk)
        present = targets.present(values[:, len(inputs) : len(inputs) + len(targets)])
        has_target[seen : seen + len(values)] = present
        seen += len(values)
        report_progress("Reading rows", seen, sample.table_rows)
        sums += np.nansum(values, axis=0)
        last = values[-1]
        values = values if present.all() else values[present]
        low = np.fmin(low, np.fmin.reduce(values, initial=np.inf))
        high = np.fmax(high, np.fmax.reduce(values, initial=-np.inf))
        x[kept : kept + len(values)] = values[:, : len(inputs)]
        rest[kept : kept + len(values)] = values[:, len(inputs) :]
        kept += len(values)
        for reader in targets:
            reader.check_size()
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
    return x[:kept], rest[:kept], np.flatnonzero(has_target), np.c_[low, high][: len(inputs)]
