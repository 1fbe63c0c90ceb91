"""What a model remembers of its training table."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from nntrain.core.errors import InputError, SettingError
from nntrain.core.options import fold_name
from nntrain.core.types import Array
from nntrain.core.wording import counted, listed, quoted
from nntrain.data.dataset import Dataset
from nntrain.data.encoding.base import Encoder
from nntrain.data.encoding.columns import ColumnEncoder
from nntrain.data.formats.array_files import is_array_file, load_array, unmasked
from nntrain.data.formats.tables.numbers import LARGEST
from nntrain.data.inputs import Column, InputColumn, SavedColumn, ValueColumn
from nntrain.data.inputs.column import AN_ID, ID_OR_NAME
from nntrain.data.inputs.names import names_an_id
from nntrain.data.options import DataOptions, Reading, Source
from nntrain.data.reading.schema import Schema
from nntrain.data.reading.tables.ranges import Ranges

if TYPE_CHECKING:
    from nntrain.data.formats.tables.table import Table

SAVED_SETTINGS = ("encoding", "header", "names", "missing", "totals", "legacy")
"""The settings for reading that carry over to later files."""


class TableSchema(Schema):
    kind: Literal["table"] = "table"
    columns: tuple[SavedColumn, ...]
    """All but the target, in the file's order."""
    target_column: SavedColumn
    numeric_labels: bool
    """Whether the targets are spelled as numbers, among which "NA" and the like are gaps."""
    more_targets: tuple[tuple[SavedColumn, bool], ...] = ()
    """The same two for each target after the first."""
    reading: Reading
    delimiter: str | None
    written_names: tuple[str, ...]
    """The training file's own header, where `reading.names` took its place."""

    @cached_property
    def used(self) -> list[InputColumn]:
        return [column for column in self.columns if isinstance(column, InputColumn)]

    @cached_property
    def inputs(self) -> list[ValueColumn]:
        return [column for column in self.used if isinstance(column, ValueColumn)]

    @property
    def all_columns(self) -> Sequence[Column]:
        return self.columns

    @property
    def shape(self) -> tuple[int]:
        return (len(self.used),)

    @property
    def missing(self) -> Sequence[str]:
        return self.reading.missing or ()

    def feature_names(self) -> list[str]:
        return [column.name for column in self.inputs]

    def continuous_values(self) -> int:
        return sum(column.continuous for column in self.used)

    def split(self, x: Array) -> list[Array]:
        return list(x.T[: len(self.inputs)])

    def fit_encoder(self, data: Dataset, rows: Array, options: DataOptions) -> Encoder:
        return ColumnEncoder.fit(self.inputs, data, rows, self.target, options)

    def continued(self, options: DataOptions) -> tuple[Self, DataOptions]:
        kinds = {fold_name(column.name): column.kind for column in self.used}
        asked = [("ignore", name, "unused") for name in options.ignore]
        asked += [("columns", name, kind) for name, kind in options.columns.items()]
        asked += [("target", name, "unused") for name in options.targets]
        for key, name, kind in asked:
            if (saved := kinds.get(fold_name(name), "unused")) != kind:
                raise SettingError(
                    f"names {quoted(name)}, whose kind in the saved model is {saved}. Its inputs "
                    "cannot change: remove this, or train without --init-from.",
                    ("data", key),
                )
        given = {key: value for key, value in options.reading().items() if key in SAVED_SETTINGS}
        reading = self.reading.model_copy(update=given)
        saved_settings = {key: getattr(reading, key) for key in ("encoding", "missing", "totals")}
        if options.target is None and not self.target.target_is_input:
            names = tuple(own.name for own in self.target.column_tasks())
            saved_settings["target"] = names if self.more_targets else names[0]
        return self.model_copy(update={"reading": reading}), options.model_copy(
            update=saved_settings
        )

    def suspects_gap_codes(self, reading: Mapping[str, Any]) -> bool:
        suspects = self.reading.model_copy(update=reading).suspects_gap_codes
        return suspects and not self.target.target_is_input

    def covering(self, data: Dataset) -> Self:
        widened: dict[str, Column] = {}
        for column, edges in zip(self.used, data.edges(np.arange(len(data))).T, strict=True):
            if column.training_range is not None:
                both = [*edges, *column.training_range]
                extent = float(np.nanmin(both)), float(np.nanmax(both))
                widened[column.name] = column.model_copy(update={"training_range": extent})
        return self.with_columns(widened)

    def with_columns(self, changed: Mapping[str, Column]) -> Self:
        columns = tuple(changed.get(column.name, column) for column in self.columns)
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return self.model_validate(fields | {"columns": columns})

    def with_target_of(self, other: Schema) -> Self:
        fields = {"target", "target_column", "numeric_labels", "more_targets"}
        return self.model_copy(update={name: value for name, value in other if name in fields})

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
        is_list = isinstance(given, list | tuple) and given and not isinstance(given[0], Mapping)
        takes_cells = len(self.used) == len(self.content_columns) == 1
        is_cells = takes_cells and len(getattr(given, "shape", ())) == 1
        if is_list or is_cells:
            given = np.array(given, dtype=object)
        if isinstance(given, np.ndarray):
            if given.ndim == 1 and takes_cells:
                given = given[:, None]  # A list of texts, and not one row.
            given = np.atleast_2d(unmasked(given))
            columns = self._columns_of(given)
            if self._is_ready(given) and not keep:
                used = [i for i, column in enumerate(columns) if isinstance(column, InputColumn)]
                rows = Dataset(given.take(used, axis=1).astype(float), np.empty(0))
                return self._ranges.counting([rows], source)
            given = {column.name: given[:, index] for index, column in enumerate(columns)}
        settings = self.reading.model_copy(update=reading)
        chunks = self._read_table(Source(given, source.y), settings, labelled, keep)
        return self._ranges.counting(chunks, source)

    def identified(
        self, source: Source, reading: Mapping[str, Any], positions: Array
    ) -> list[dict[str, str]]:
        from nntrain.data.reading.tables.matching import ROW_NUMBERS

        ids = [
            own.name
            for own in self.columns
            if own.kind == "unused" and (own.note in (AN_ID, ID_OR_NAME) or names_an_id(own.name))
        ]
        settings = self.reading.model_copy(update=reading)
        table = self._open(source, settings)
        ids = [
            name
            for name in sorted(ids, key=names_an_id, reverse=True)
            if table.find(name) is not None
        ][:1]
        found, start = {}, 0
        for chunk in self._read_table(source, settings, True, ids):
            for position in positions[(positions >= start) & (positions < start + len(chunk))]:
                cells = {name: own[position - start] for name, own in chunk.kept.items()}
                place = table.place(int(cells.pop(ROW_NUMBERS, position)))
                found[position] = {"where": place} | {name: str(own) for name, own in cells.items()}
            start += len(chunk)
        return [found.get(position, {}) for position in positions]

    @cached_property
    def _ranges(self) -> Ranges:
        return Ranges(self.used)

    def _read_table(
        self, source: Source, reading: Reading, labelled: bool, keep: Sequence[str]
    ) -> Iterator[Dataset]:
        # This imports Arrow, which is slow, and which arrays of numbers do not need.
        from nntrain.data.reading.tables.matching import SavedTarget, read_matching

        target = SavedTarget(
            self.target, [(self.target_column, self.numeric_labels), *self.more_targets]
        )
        table = self._open(source, reading)
        own_target = labelled and self.target.target_is_input
        labelled &= not own_target
        for chunk in read_matching(table, self.used, target, self.delimiter, labelled, keep):
            yield (
                replace(chunk, y=self.target.encode(chunk.x, table.label)) if own_target else chunk
            )

    def _open(self, source: Source, reading: Reading) -> Table:
        from nntrain.data.formats.tables.opening import open_table

        expected = [own.name for own in (*self.target.column_tasks(), *self.columns)]
        # Saved names go by position, so they suit only a header like the one that they replaced.
        if reading.header and reading.names is not None and reading.names == self.reading.names:
            replaced = set(zip(map(str.strip, reading.names), self.written_names, strict=False))
            with suppress(InputError):
                table = open_table(source, reading, expected)
                if set(zip(table.names, table.written_names, strict=False)) <= replaced:
                    return table
            reading = reading.model_copy(update={"names": None})
        return open_table(source, reading, expected)

    def _columns_of(self, rows: Array) -> Sequence[Column]:
        """An array has no names, so its width must say which columns it holds."""
        stored = [column for column in self.columns if not column.is_derived]
        offered = [column for column in stored if column.note != "ignored"]
        used = [column for column in stored if isinstance(column, InputColumn)]
        for columns in (used, offered, stored):
            if rows.shape[1:] == (len(columns),):
                return columns
        raise InputError(
            f"The array has shape {rows.shape}, but the model takes rows of "
            f"{counted(len(offered), 'column')}: {listed(column.name for column in offered)}."
        )

    def _is_ready(self, rows: Array) -> bool:
        """Whether the array already holds the values that reading it as a table would give."""
        return (
            self._takes_numbers and rows.dtype.kind in "iuf" and not (np.abs(rows) > LARGEST).any()
        )

    @cached_property
    def _takes_numbers(self) -> bool:
        return not self.missing and all(column.numeric for column in self.used)
