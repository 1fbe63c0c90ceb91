"""Reading a training table: one pass samples it to decide the columns, and another reads it."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nntrain.core.errors import InputError, SettingError
from nntrain.core.notices import report_progress
from nntrain.core.types import Array
from nntrain.core.wording import listed, quoted, suggest
from nntrain.data.dataset import Dataset
from nntrain.data.formats.tables.cells import CategoryReader, CellReader, LabelReader
from nntrain.data.formats.tables.numbers import DOUBTFUL_GAPS, GAPS, is_number
from nntrain.data.formats.tables.opening import open_table
from nntrain.data.formats.tables.rows import read_rows
from nntrain.data.formats.tables.table import Chunk, Table, distinct, is_text
from nntrain.data.labels import Target, class_target, infer_task, label_key, require_few_classes
from nntrain.data.options import DataOptions, Reading
from nntrain.data.reading.cache import Allocator
from nntrain.data.reading.tables.kinds import infer_kind, why_unusable
from nntrain.data.reading.tables.schema import SAVED_SETTINGS, Column, TableSchema
from nntrain.data.reading.tables.spelling import settle_spellings

MAX_CATEGORY_VALUES = 200_000
_SAMPLE_ROWS = 50_000
_SAMPLE_CELLS = 5_000_000


@dataclass(frozen=True)
class _Sample:
    cells: Chunk
    rows: Array
    table_rows: int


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
    sample = _draw_sample(table)
    columns = _decide_columns(table, sample, options, target_at, keep_constant)
    target_reader, numeric_labels = _target_reader(table, sample, options, columns.pop(target_at))
    readers = [_reader(table, *item) for item in columns.items() if item[1].kind != "unused"]
    if not readers:
        notes = ", ".join(f"{quoted(c.name)} is {c.note}" for c in list(columns.values())[:5])
        raise InputError(
            f"{table.label}: no column is left to learn from ({notes or 'there is only the target'}"
            "). Check the delimiter, or give kinds in data.columns."
        )
    extras = _extra_readers(table, sample, options)
    x, rest, rows = _read_all(table, sample, readers, [target_reader, *extras.values()], allocate)
    table.report_left_out()

    name = target_reader.column.name
    if isinstance(target_reader, LabelReader):
        _refuse_doubtful_labels(target_reader, options)
        dtype = _label_dtype(sample.cells[target_at])
        target = class_target(name, table.label, target_reader.counts, options.positive, dtype)
        y = target.indices(target_reader.counts)[rest[:, 0].astype(int)]
    else:
        target, y = Target(name=name, width=1), rest[:, :1].copy()
    extra = {key: rest[:, position].copy() for position, key in enumerate(extras, start=1)}
    for key, values in extra.items():
        wrong = np.isnan(values) | ((values < 0) & (key == "weight"))
        if wrong.any():
            needed = "a weight of 0 or more" if key == "weight" else "a time"
            raise InputError(
                f"{table.place(int(rows[wrong.argmax()]))}: column {quoted(getattr(options, key))} "
                f"needs {needed} in every row, for data.{key}. Fill it in, or delete the row."
            )
    for reader in readers:
        if isinstance(reader, CategoryReader):
            columns[reader.index] = Column.model_validate(
                reader.column.model_dump() | {"codes": reader.codes}
            )
    saved = {key: getattr(options, key) for key in SAVED_SETTINGS}
    if not options.header:  # Later files may lack the target, which would shift the numbering.
        saved["names"] = table.names
    schema = TableSchema(
        target=target,
        columns=tuple(columns.values()),
        target_column=target_reader.column,
        numeric_labels=numeric_labels,
        reading=Reading(**saved),
        written_names=tuple(table.written_names),
        delimiter=table.delimiter,
    )
    return schema, Dataset(x, y, extra.get("weight"), extra.get("split_by"))


def _locate(table: Table, name: str, *key: str | int) -> int:
    if (index := table.find(name)) is None:
        message = f"names {quoted(name)}, which {table.label} lacks. {suggest(name, table.names)}"
        raise SettingError(message, ("data", *key))
    return index


def _draw_sample(table: Table) -> _Sample:
    """Rows from all over the table: its first rows mislead when it is sorted."""
    limit = max(1000, min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(table.names)))
    names = [str(index) for index in range(len(table.names))]
    rng = np.random.default_rng(0)
    batches: list[pa.RecordBatch] = []
    rows, lots, cut, total = np.empty(0, int), np.empty(0), 1.0, 0
    for chunk in table.chunks():
        batch, drawn = pa.record_batch(chunk, names), rng.random(len(chunk[0]))
        batches.append(batch if cut == 1 else batch.filter(drawn < cut))
        rows = np.append(rows, total + np.flatnonzero(drawn < cut))
        lots = np.append(lots, drawn[drawn < cut])
        total += len(drawn)
        while len(rows) > limit:
            cut /= 2
            batches = pa.Table.from_batches(batches).filter(lots < cut).to_batches()
            rows, lots = rows[lots < cut], lots[lots < cut]
    if not total:
        raise InputError(f"{table.label}: has a header but no rows. Add some.")
    cells = [column.combine_chunks() for column in pa.Table.from_batches(batches).columns]
    return _Sample(cells, rows, total)


def _decide_columns(
    table: Table, sample: _Sample, options: DataOptions, target_at: int, keep_constant: bool
) -> dict[int, Column]:
    given: dict[int, tuple[str, str]] = {}
    if options.weight is not None:
        given[_locate(table, options.weight, "weight")] = "unused", "the weights"
    if options.split == "group" and options.split_by is not None:
        given[_locate(table, options.split_by, "split_by")] = "unused", "the groups"
    for name, kind in options.columns.items():
        given[_locate(table, name, "columns", name)] = kind, "ignored" * (kind == "unused")
    for position, name in enumerate(options.ignore):
        given[_locate(table, name, "ignore", position)] = "unused", "ignored"
    if target_at in given:
        message = "is also ignored or given another role. A target's kind is set by data.task."
        raise SettingError(message, ("data", "target"))
    columns = {
        index: Column.model_validate(
            {"name": name, "kind": given[index][0], "note": given[index][1]}
        )
        if index in given
        else infer_kind(name, sample.cells[index], options.missing or ())
        for index, name in enumerate(table.names)
    }
    if options.task is not None:
        numeric = options.task == "regression"
        if numeric or not _all_numbers(table, target_at, columns[target_at], sample):
            kind = "number" if numeric else "category"
            columns[target_at] = Column(name=table.names[target_at], kind=kind)
    columns = settle_spellings(table, columns, sample.cells, sample.rows, same_dialect=False)
    for index, column in columns.items():
        if index not in given and index != target_at and column.kind != "unused":
            values = _read_sample(_reader(table, index, column), sample)
            reason = why_unusable(column, values, sample.cells[index], sample.table_rows)
            if reason == "constant" and keep_constant:
                continue
            if reason is not None:
                columns[index] = Column(name=column.name, kind="unused", note=reason)
    return columns


def _all_numbers(table: Table, index: int, column: Column, sample: _Sample) -> bool:
    texts = distinct(sample.cells[index])[0]
    gaps = GAPS | {label_key(text) for text in table.reading.missing or ()}
    return column.kind == "number" and all(is_number(t) or label_key(t) in gaps for t in texts)


def _reader(table: Table, index: int, column: Column) -> CellReader:
    if column.kind == "category":
        return CategoryReader(table, index, column, MAX_CATEGORY_VALUES)
    return CellReader(table, index, column)


def _read_sample(reader: CellReader, sample: _Sample) -> Array:
    return reader.read(sample.cells[reader.index], sample.rows)


def _target_reader(
    table: Table, sample: _Sample, options: DataOptions, column: Column
) -> tuple[CellReader, bool]:
    """The reader, and whether the labels are numbers, among which NA and the like are gaps."""
    index = table.names.index(column.name)
    if column.kind in ("date", "unused"):
        raise SettingError(
            f"names {quoted(column.name)}, which holds neither numbers nor labels. Choose another, "
            "or set data.task: classification.",
            ("data", "target"),
        )
    numeric = column.kind == "number"
    if numeric:
        reader = CellReader(table, index, column)
        padded = any(
            text[:1] == "0" and text[1:].isdigit() for text in distinct(sample.cells[index])[0]
        )
        inferred = "classification" if padded else infer_task(_read_sample(reader, sample))
        if (options.task or inferred) == "regression":
            return reader, True
    labels = Column(name=column.name, kind="category")
    return LabelReader(table, index, labels, GAPS if numeric else frozenset({""})), numeric


def _extra_readers(table: Table, sample: _Sample, options: DataOptions) -> dict[str, CellReader]:
    readers: dict[str, CellReader] = {}
    for key in ("weight", "split_by"):
        if (name := getattr(options, key)) is None:
            continue
        index = _locate(table, name, key)
        if key == "split_by" and options.split == "group":
            readers[key] = CategoryReader(
                table, index, Column(name=name, kind="category"), math.inf
            )
            continue
        column = infer_kind(name, sample.cells[index], options.missing or ())
        if column.kind != "number" and (key, column.kind) != ("split_by", "date"):
            wanted = "numbers" if key == "weight" else "dates or numbers"
            raise SettingError(f"needs {wanted}, but {quoted(name)} holds none.", ("data", key))
        settled = settle_spellings(table, {index: column}, sample.cells, sample.rows, False)
        readers[key] = CellReader(table, index, settled[index])
    return readers


def _read_all(
    table: Table,
    sample: _Sample,
    inputs: list[CellReader],
    others: list[CellReader],
    allocate: Allocator,
) -> tuple[Array, Array, Array]:
    """Of the rows with a target: the inputs, the other columns (target first), the row numbers."""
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
        if isinstance(others[0], LabelReader):
            require_few_classes(others[0].column.name, table.label, len(others[0].counts))
    table.left_out["without a target"] += seen - kept
    numbers = np.array([reader.column.kind == "number" for reader in readers]) & (np.abs(last) > 1)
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


def _refuse_doubtful_labels(reader: LabelReader, options: DataOptions) -> None:
    for text, row in reader.first_rows.items():
        if options.missing is None and text.lower() in DOUBTFUL_GAPS:
            raise InputError(
                f"{reader.table.place(row)}: the target {quoted(reader.column.name)} holds "
                f"{quoted(text)}, which could be a class or a gap. Set data.missing to "
                f"[{quoted(text)}] for a gap, or to [] for a class."
            )


def _label_dtype(cells: pa.Array) -> str:
    if is_text(cells):
        return "str"
    tests = {
        "int64": pa.types.is_integer,
        "float64": pa.types.is_floating,
        "bool": pa.types.is_boolean,
    }
    return next((name for name, test in tests.items() if test(cells.type)), "str")
