"""What a model remembers of its training table."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.options import Options
from nntrain.core.types import Array
from nntrain.core.wording import counted, listed
from nntrain.data.dataset import Dataset, Schema
from nntrain.data.formats.array_files import is_array_file
from nntrain.data.formats.tables.numbers import LARGEST, DecimalMark
from nntrain.data.labels import label_key
from nntrain.data.options import Kind, Reading, Source
from nntrain.data.reading.arrays import load_array

SAVED_SETTINGS = ("encoding", "header", "names", "missing", "totals")
"""The settings for reading that carry over to later files."""


class Column(Options):
    name: str
    kind: Kind
    note: str = ""
    """Why the column is unused, or what is worth knowing about it."""
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    codes: dict[str, int] = {}  # noqa: RUF012
    """A category's code for each spelling that was seen."""

    @cached_property
    def codes_by_key(self) -> dict[str, int]:
        return {label_key(spelling): code for spelling, code in self.codes.items()}


class TableSchema(Schema):
    kind: Literal["table"] = "table"
    columns: tuple[Column, ...]
    """All but the target, in the file's order."""
    target_column: Column
    numeric_labels: bool
    reading: Reading
    delimiter: str | None
    written_names: tuple[str, ...]
    """The training file's own header, where `reading.names` took its place."""
    dtype: ClassVar[str] = "float64"

    @cached_property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.kind != "unused"]

    @property
    def shape(self) -> tuple[int]:
        return (len(self.used),)

    def chunks(
        self,
        source: Source,
        labelled: bool,
        keep: Sequence[str] = (),
        reading: Mapping[str, Any] | None = None,
    ) -> Iterator[Dataset]:
        given = source.x
        if isinstance(given, Path) and is_array_file(given) and not labelled:
            given = load_array(given, "x")
        if isinstance(given, list | tuple) and given and not isinstance(given[0], Mapping):
            given = np.array(given, dtype=object)
        if isinstance(given, np.ndarray):
            given = np.atleast_2d(given)
            columns = self._columns_of(given)
            if self._is_ready(given) and not keep:
                used = [index for index, column in enumerate(columns) if column.kind != "unused"]
                return iter([Dataset(given.take(used, axis=1).astype(float), np.empty(0))])
            given = {column.name: given[:, index] for index, column in enumerate(columns)}
        from nntrain.data.reading.tables.matching import read_matching  # Arrow is slow to import.

        settings = self.reading.model_copy(update=reading)
        return read_matching(self, Source(given, source.y), settings, labelled, keep)

    def _columns_of(self, rows: Array) -> Sequence[Column]:
        """An array has no names, so its width must say which columns it holds."""
        offered = [column for column in self.columns if column.note != "ignored"]
        for columns in (self.used, offered, self.columns):
            if rows.shape[1:] == (len(columns),):
                return columns
        raise InputError(
            f"The array has shape {rows.shape}, but the model takes rows of "
            f"{counted(len(offered), 'column')}: {listed(column.name for column in offered)}."
        )

    def _is_ready(self, rows: Array) -> bool:
        plain = not self.reading.missing and all(column.kind == "number" for column in self.used)
        return plain and rows.dtype.kind in "iuf" and not (np.abs(rows) > LARGEST).any()
