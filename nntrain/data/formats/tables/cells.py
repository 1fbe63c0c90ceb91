"""Turning one column's cells into float64."""

import math
from collections import Counter
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nntrain.core.errors import InputError
from nntrain.core.types import Array
from nntrain.core.wording import quoted
from nntrain.data.formats.tables.dates import read_date
from nntrain.data.formats.tables.numbers import GAPS, LARGEST, read_number
from nntrain.data.formats.tables.table import (
    Cells,
    Table,
    as_floats,
    as_text,
    distinct,
    holds,
    is_text,
    text_array,
)
from nntrain.data.labels import label_key
from nntrain.data.reading.tables.schema import Column

_COMMON_GAPS = text_array(
    sorted({form for gap in GAPS for form in (gap, gap.upper(), gap.title())})
)


class CellReader:
    """Reads a column of numbers or dates. NaN is a gap."""

    def __init__(self, table: Table, index: int, column: Column) -> None:
        self.table, self.index, self.column = table, index, column
        self.missing = {label_key(text) for text in table.reading.missing or ()}

    def read(self, cells: Cells, rows: Array) -> Array:
        """`rows` holds the cells' row numbers, for messages."""
        if self.column.kind == "date":
            values = plain_dates(cells)
        else:
            values = plain_numbers(cells, self.column.decimal)
        if values is None:
            texts, index = distinct(cells)
            meanings = [self._meaning(text) for text in texts]
            if None in meanings:
                wrong = meanings.index(None)
                raise self.refusal(texts[wrong], int(rows[np.argmax(index == wrong)]))
            values = np.array(meanings)[index]
        for text in self.missing:
            if (gap := self._value(text)) is not None:
                values[values == gap] = np.nan
        return values

    def refusal(self, text: str, row: int) -> InputError:
        name, kind = self.column.name, self.column.kind
        place = f"{self.table.place(row)}: column {quoted(name)}"
        other = {"point": "comma", "comma": "point"}[self.column.decimal or "point"]
        if kind == "number" and read_number(text, other) is not None:  # type: ignore[arg-type]
            return InputError(
                f"{place} uses a decimal {self.column.decimal or 'point'}, but this cell is "
                f"{quoted(text)}. Spell its numbers one way, or set data.decimal."
            )
        return InputError(
            f"{place} holds {kind}s, but this cell is {quoted(text)}. Correct it, list it in "
            "data.missing to read it as a gap, or make the column a category in data.columns."
        )

    def _meaning(self, text: str) -> float | None:
        value = self._value(text)
        return math.nan if value is None and label_key(text) in self.missing else value

    def _value(self, text: str) -> float | None:
        if self.column.kind == "date":
            return read_date(text, bool(self.column.day_first))
        return read_number(text, self.column.decimal or "point")


class CategoryReader(CellReader):
    """Reads codes. Up to `room` new values get codes of their own; the rest are -1."""

    def __init__(self, table: Table, index: int, column: Column, room: float = 0) -> None:
        super().__init__(table, index, column)
        self.room = room
        self.codes = dict(column.codes) if room else column.codes
        self.codes_by_key = dict(column.codes_by_key) if room else column.codes_by_key
        self.unseen = 0
        self.example = ""

    def read(self, cells: Cells, rows: Array) -> Array:
        texts, index = distinct(cells)
        values: Array = np.array([self._code(text) for text in texts], np.float64)[index]
        self.unseen += int(np.count_nonzero(values < 0))
        return values

    def _code(self, text: str) -> int:
        if (code := self.codes.get(text)) is not None:
            return code
        key = label_key(text)
        key = "" if key in self.missing else key
        if len(self.codes) < self.room:
            self.codes[text] = self.codes_by_key.setdefault(key, len(self.codes_by_key))
        if key not in self.codes_by_key:
            self.example = self.example or text
        return self.codes_by_key.get(key, -1)


class LabelReader(CellReader):
    """Reads a target's labels as positions in `counts`, which keeps each spelling apart."""

    def __init__(self, table: Table, index: int, column: Column, gaps: frozenset[str]) -> None:
        super().__init__(table, index, column)
        self.gaps = gaps | self.missing
        self.counts: Counter[str] = Counter()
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


def plain_numbers(cells: Cells, decimal: str | None) -> Array | None:
    """The fast way, for cells that Arrow can cast. None leaves them to `read_number`."""
    if is_text(cells) and decimal == "comma":
        if holds(cells, b"."):
            return None
        cells = pc.replace_substring(cells, ",", ".")
    elif pa.types.is_timestamp(cells.type):
        return None
    values = _cast(cells, pa.float64())
    return None if values is None or (np.abs(values) > LARGEST).any() else values


def plain_dates(cells: Cells) -> Array | None:
    """The fast way, for typed and ISO dates. None leaves them to `read_date`."""
    if not (is_text(cells) or pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)):
        return None
    microseconds = _cast(cells, pa.timestamp("us"))
    return None if microseconds is None else microseconds / 1e6


def _cast(cells: Cells, kind: pa.DataType) -> Array | None:
    def cast(cells: Cells) -> Array:
        cells[:16].cast(kind, safe=False)  # Arrow is slow to fail on many cells.
        result = cells.cast(kind, safe=False)
        return as_floats(result.cast(pa.int64()) if pa.types.is_timestamp(kind) else result)

    with suppress(pa.ArrowException):
        return cast(cells)
    with suppress(pa.ArrowException):
        text = as_text(cells)
        with suppress(pa.ArrowException):
            return cast(text)
        gaps = pc.is_in(text, _COMMON_GAPS.cast(text.type))
        return cast(pc.if_else(gaps, pa.nulls(1, text.type)[0], text))
    return None
