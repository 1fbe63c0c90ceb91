"""Turning one column's cells into float64."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nntrain.core.errors import InputError
from nntrain.core.types import Array
from nntrain.core.wording import counted, quoted
from nntrain.data.formats.tables.numbers import GAPS, LARGEST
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
from nntrain.data.options import Reading
from nntrain.tasks.labels import label_key

_COMMON_GAPS = text_array(
    sorted({form for gap in GAPS for form in (gap, gap.upper(), gap.title())})
)


class CellReader(ABC):
    """Reads one column of a table, a chunk at a time. NaN is a missing value."""

    def __init__(self, table: Table, index: int, name: str) -> None:
        self.table, self.index, self.name = table, index, name
        self.missing = {label_key(text) for text in table.reading.missing or ()}

    @abstractmethod
    def read(self, cells: Cells, rows: Array) -> Array:
        """`rows` holds the cells' row numbers, for messages."""

    def learned(self) -> dict[str, Any]:
        """What must be saved with the column, so that later files are read in the same way."""
        return {}

    def warnings(self) -> list[str]:
        """What the user should know about the cells that were read."""
        return []


class Parser(Protocol):
    """The parts of `ContinuousColumn` that a reader needs."""

    @property
    def name(self) -> str: ...
    @property
    def duration(self) -> float | None: ...
    @property
    def training_range(self) -> tuple[float, float] | None: ...
    def parse(self, text: str) -> float | None: ...
    def parse_all(self, cells: Cells) -> Array | None: ...
    def objection(self, text: str) -> str: ...


class ParsingReader(CellReader):
    """Reads numbers or dates. Where Arrow cannot, each distinct cell is parsed once."""

    def __init__(self, table: Table, index: int, parser: Parser) -> None:
        super().__init__(table, index, parser.name)
        self.parser = parser

    def read(self, cells: Cells, rows: Array) -> Array:
        if pa.types.is_duration(cells.type) and not self.table.reading.legacy:
            if not self.parser.duration:
                raise InputError(
                    f"{self.table.label}: column {quoted(self.name)} holds durations, but in "
                    "training it did not. Give it in the units that training had."
                )
            per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[cells.type.unit]
            return as_floats(cells.cast(pa.int64())) / (per_second * self.parser.duration)
        # True is 1 only in a column of 0 and 1.
        is_word = pa.types.is_boolean(cells.type) and self.parser.training_range not in (
            None,
            (0, 1),
        )
        values = None if is_word else self.parser.parse_all(cells)
        if values is None:
            texts, index = distinct(cells)
            parsed = [self._parse(text) for text in texts]
            if None in parsed:
                wrong = parsed.index(None)
                place = self.table.place(row := int(rows[np.argmax(index == wrong)]))
                objection = self.parser.objection(texts[wrong])
                if row == 0 and self.table.edited_by_hand:
                    objection += " If this row holds units, set data.header_rows: 2."
                raise InputError(f"{place}: column {quoted(self.name)} {objection}")
            values = np.array(parsed)[index]
        for text in self.missing:
            if (gap := self.parser.parse(text)) is not None:
                values[values == gap] = np.nan
        return values

    def _parse(self, text: str) -> float | None:
        value = self.parser.parse(text)
        return math.nan if value is None and label_key(text) in self.missing else value


class CategoryReader(CellReader):
    """Reads codes. New spellings are added until there are `limit`, and after that read as -1."""

    def __init__(
        self,
        table: Table,
        index: int,
        name: str,
        codes: dict[str, int],
        codes_by_key: dict[str, int],
        limit: float,
        key: Callable[[str], str] = label_key,
    ) -> None:
        super().__init__(table, index, name)
        self.key = key
        self.codes, self.codes_by_key, self.limit = codes, codes_by_key, limit
        self.unseen = 0
        self.example = ""

    def learned(self) -> dict[str, Any]:
        return {"codes": self.codes}

    def warnings(self) -> list[str]:
        if not self.unseen:
            return []
        return [
            f"{self.table.label}: column {quoted(self.name)} has {counted(self.unseen, 'cell')} "
            f"with a value unseen in training, such as {quoted(self.example)}. Such values get a "
            "neutral encoding."
        ]

    def read(self, cells: Cells, rows: Array) -> Array:
        texts, index = distinct(cells)
        values: Array = np.array([self._code(text) for text in texts], np.float64)[index]
        self.unseen += int(np.count_nonzero(values < 0))
        return values

    def _code(self, text: str) -> int:
        if (code := self.codes.get(text)) is not None:
            return code
        key = "" if self.missing and label_key(text) in self.missing else self.key(text)
        if len(self.codes) < self.limit:
            self.codes[text] = self.codes_by_key.setdefault(key, len(self.codes_by_key))
        if key not in self.codes_by_key:
            self.example = self.example or text
        return self.codes_by_key.get(key, -1)


class MappingReader(CellReader):
    """Reads each distinct cell with a function, whose ValueError says what is wrong with one."""

    def __init__(self, table: Table, index: int, name: str, value: Callable[[str], float]) -> None:
        super().__init__(table, index, name)
        self.value = value

    def read(self, cells: Cells, rows: Array) -> Array:
        texts, index = distinct(cells)
        values = np.empty(len(texts))
        for position, text in enumerate(texts):
            try:
                values[position] = self.value(text)
            except ValueError as error:
                place = self.table.place(int(rows[np.argmax(index == position)]))
                raise InputError(f"{place}: column {quoted(self.name)} {error}") from error
        return np.asarray(values[index])


def sampled_texts(cells: Cells, reading: Reading, limit: int | None = 2000) -> Counter[str]:
    """Up to `limit` of the distinct texts that are not gaps, each with its number of cells."""
    texts, index = distinct(cells)
    gaps = GAPS | {label_key(text) for text in reading.missing or ()}
    step = -(-len(texts) // (limit or len(texts)))
    pairs = zip(texts[::step], np.bincount(index)[::step].tolist(), strict=True)
    return Counter({text: count for text, count in pairs if label_key(text) not in gaps})


def plain_numbers(cells: Cells, decimal: str | None) -> Array | None:
    """The fast path, for cells that Arrow can cast. None leaves them to `read_number`."""
    if is_text(cells) and decimal == "comma":
        if holds(cells, b"."):
            return None
        cells = pc.replace_substring(cells, ",", ".")
    elif pa.types.is_timestamp(cells.type):
        return None
    values = _cast(cells, pa.float64())
    return None if values is None or (np.abs(values) > LARGEST).any() else values


def plain_dates(cells: Cells) -> Array | None:
    """The fast path, for typed and ISO dates. None leaves them to `read_date`."""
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
