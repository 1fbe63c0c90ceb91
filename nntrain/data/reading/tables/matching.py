"""Reading a table with the kinds, codes and formats that a model saved."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from nntrain.core.errors import InputError, Problems
from nntrain.core.notices import notices
from nntrain.core.wording import listed, suggest
from nntrain.data.dataset import Dataset
from nntrain.data.formats.tables.numbers import AMBIGUOUS_GAPS, GAPS
from nntrain.data.formats.tables.opening import Frame
from nntrain.data.formats.tables.rows import read_rows
from nntrain.data.formats.tables.table import Table
from nntrain.data.inputs import Column, InputColumn
from nntrain.data.reading.tables.contents import Contents
from nntrain.data.reading.tables.spelling import settle_spellings
from nntrain.data.reading.tables.targets import TARGET_READERS, TargetReader, TargetReaders
from nntrain.tasks import Task
from nntrain.tasks.labels import label_key

ROW_NUMBERS = ""
"""Labelled rows keep their numbers in the table under this name, which no column has."""


class SavedTarget(NamedTuple):
    task: Task
    columns: Sequence[tuple[Column, bool]]
    """Each with whether its labels are spelled as numbers."""


def read_matching(
    table: Table,
    inputs: Sequence[InputColumn],
    target: SavedTarget,
    delimiter: str | None,
    labelled: bool,
    keep: Sequence[str],
) -> Iterator[Dataset]:
    """`delimiter` is that of the training table."""
    wanted: list[Column] = [*inputs, *(column for column, _ in target.columns if labelled)]
    indices = _find_all(table, [column.source for column in wanted])
    kept = {table.names[index]: index for index in _find_all(table, keep)}
    chunks = table.chunks(_KnownValues(inputs, target.task))
    if (first := next(chunks, None)) is None:
        raise InputError(f"{table.label}: has a header but no rows. Add some.")
    problems = Problems()
    pairs = list(zip(indices, wanted, strict=True))
    columns = settle_spellings(
        table,
        {index: column for index, column in pairs if not column.is_derived},
        first,
        np.arange(len(first[0])),
        table.delimiter == delimiter or isinstance(table, Frame),
        problems,
    )
    settled = [(index, own if own.is_derived else columns.get(index)) for index, own in pairs]
    readers = [
        column.reader(table, index)
        for index, column in settled[: len(inputs)]
        if isinstance(column, InputColumn)
    ]
    if problems.found:
        with problems:  # The other columns may have problems too.
            next(read_rows([first], readers))
        problems.raise_any()
    chunks, contents = chain([first], chunks), Contents(table, settled[: len(inputs)])

    if labelled:
        parts = zip(indices[len(inputs) :], target.task.column_tasks(), target.columns, strict=True)
        targets = TargetReaders(
            _target_reader(table, index, columns[index], task, numeric)
            for index, task, (_, numeric) in parts
        )
        first_row = 0
        for values, chunk in read_rows(chunks, [*readers, *targets]):
            x, y = np.split(values, [len(readers)], axis=1)
            rows = np.flatnonzero(targets.present(y))
            table.left_out["without a target"] += len(x) - len(rows)
            if len(rows):
                cells = {name: chunk[index].take(rows) for name, index in kept.items()}
                yield Dataset(
                    np.ascontiguousarray(x[rows]),
                    targets.encode(target.task, y[rows]),
                    kept=cells | {ROW_NUMBERS: first_row + rows},
                    labels=list(targets[0].counts),
                    contents=contents.of(chunk, rows),
                )
            first_row += len(x)
    else:
        for values, chunk in read_rows(chunks, readers):
            cells = {name: chunk[index] for name, index in kept.items()}
            x = np.ascontiguousarray(values)
            yield Dataset(x, np.empty(0), kept=cells, contents=contents.of(chunk))

    table.report_left_out()
    for reader in readers:
        for warning in reader.warnings():
            notices.warning(warning)


def _target_reader(
    table: Table, index: int, column: Column, task: Task, numeric_labels: bool
) -> TargetReader:
    """A label such as "NA" is a missing value, unless it was a class in training."""
    gaps = GAPS if numeric_labels else AMBIGUOUS_GAPS | {""}
    gaps -= {label_key(name) for name in task.label_names} | (
        {""} if task.empty_is_target else set()
    )
    return TARGET_READERS[task.cells](table, index, column, gaps)


class _KnownValues:
    """The categories and classes of training. A last row that holds one is not a row of totals."""

    def __init__(self, inputs: Sequence[InputColumn], task: Task) -> None:
        self.inputs, self.task = inputs, task

    def __contains__(self, text: object) -> bool:
        return text in self.task.label_names or any(text in own.codes for own in self.inputs)


def _find_all(table: Table, names: Sequence[str]) -> list[int]:
    indices = [table.find(name) for name in names]
    # Two columns whose names differ only in case must not both match one.
    shared = len(set(indices)) < len(set(names))
    absent = [
        name
        for name, index in zip(names, indices, strict=True)
        if index is None or (shared and table.names[index] != name and indices.count(index) > 1)
    ]
    if absent:
        spare = [name for index, name in enumerate(table.names) if index not in indices]
        hint = suggest(absent[0], spare) if len(absent) == 1 and spare else ""
        if not hint.startswith("Did"):
            hint = "Add or rename what is missing."
        noun = "columns" if len(absent) > 1 else "column"
        raise InputError(f"{table.label}: lacks the {noun} {listed(absent)}. {hint}")
    return [index for index in indices if index is not None]
