"""Reading a table's target column, as numbers or as labels: the task says which."""

from abc import abstractmethod
from collections import Counter

import numpy as np
import pyarrow as pa

from nntrain.core.errors import InputError
from nntrain.core.types import Array
from nntrain.core.wording import quoted
from nntrain.data.formats.tables.cells import CellReader
from nntrain.data.formats.tables.numbers import AMBIGUOUS_GAPS
from nntrain.data.formats.tables.table import Cells, Table, distinct
from nntrain.data.inputs import CategoryColumn, Column, InputColumn, UnusedColumn
from nntrain.tasks import Task
from nntrain.tasks.labels import label_key, require_few_classes


class TargetReader(CellReader):
    """`gaps` holds the labels that mean a missing target, beside those of `data.missing`."""

    def __init__(self, table: Table, index: int, column: Column, gaps: frozenset[str]) -> None:
        super().__init__(table, index, column.name)
        self.column, self.gaps = column, gaps | self.missing
        self.counts: Counter[str] = Counter()
        """The number of rows that each spelling of a label has had so far."""

    @abstractmethod
    def encode(self, task: Task, values: Array) -> Array:
        """Turn what `read` gave, without its missing values, into the task's `y`."""

    def check_size(self) -> None:
        """Stop early on a training table whose labels would fill the memory."""
        if "" in self.gaps:  # Lists of labels may be empty, and have far more different cells.
            require_few_classes(self.name, self.table.label, len(self.counts))

    def check_labels(self) -> None:
        """Refuse training labels that may or may not mean a missing value."""


class NumberTargetReader(TargetReader):
    def read(self, cells: Cells, rows: Array) -> Array:
        assert isinstance(self.column, InputColumn)
        return self.column.reader(self.table, self.index).read(cells, rows)

    def encode(self, task: Task, values: Array) -> Array:
        return task.encode(values, self.table.label)


class NoTargetReader(TargetReader):
    """For a task whose target is its input: every row has one."""

    def __init__(self, table: Table) -> None:
        super().__init__(table, 0, UnusedColumn(name="(none)"), frozenset())

    def read(self, cells: Cells, rows: Array) -> Array:
        return np.zeros(len(rows))

    def encode(self, task: Task, values: Array) -> Array:
        return np.empty(0)


class LabelReader(TargetReader):
    """Reads each label as its position in `counts`."""

    def __init__(self, table: Table, index: int, column: Column, gaps: frozenset[str]) -> None:
        super().__init__(table, index, CategoryColumn(name=column.name), gaps)
        self.first_rows: dict[str, int] = {}

    def read(self, cells: Cells, rows: Array) -> Array:
        texts, index = distinct(cells)
        _, firsts, counts = np.unique(index, return_index=True, return_counts=True)
        for text, first, count in zip(texts, firsts.tolist(), counts.tolist(), strict=True):
            if label_key(text) not in self.gaps:
                self.counts[text] += count
                self.first_rows.setdefault(text, int(rows[first]))
        positions = {text: position for position, text in enumerate(self.counts)}
        values: Array = np.array([positions.get(text, np.nan) for text in texts], float)[index]
        return values

    def encode(self, task: Task, values: Array) -> Array:
        encoded = task.encode(np.array(list(self.counts), object), self.table.label)
        return np.asarray(encoded[values.astype(int)])

    def check_labels(self) -> None:
        for text, row in self.first_rows.items():
            if self.table.reading.missing is None and text.lower() in AMBIGUOUS_GAPS:
                raise InputError(
                    f"{self.table.place(row)}: the target {quoted(self.name)} holds "
                    f"{quoted(text)}, which could be a class or a gap. Set data.missing to "
                    f"[{quoted(text)}] for a gap, or to [] for a class."
                )


TARGET_READERS: dict[str, type[TargetReader]] = {
    "labels": LabelReader,
    "numbers": NumberTargetReader,
}
"""The reader for each value of `Task.cells`."""


class TargetReaders(list[TargetReader]):
    """One for each column that holds a target. `values` has a column from each."""

    def present(self, values: Array) -> Array:
        """A row that lacks some of its targets still teaches the others."""
        return np.asarray(~np.isnan(values).all(axis=1))

    def encode(self, task: Task, values: Array) -> Array:
        if len(self) == 1:
            return self[0].encode(task, values[:, 0])
        y = values.copy()
        for reader, own, column in zip(self, task.column_tasks(), y.T, strict=True):
            given = ~np.isnan(column)
            column[given] = reader.encode(own, column[given]).ravel()
        return task.from_columns(y)


def label_dtype(cells: Cells) -> str:
    """The NumPy type in which labels from these cells are given back."""
    tests = {
        "int64": pa.types.is_integer,
        "float64": pa.types.is_floating,
        "bool": pa.types.is_boolean,
    }
    return next((name for name, test in tests.items() if test(cells.type)), "str")
