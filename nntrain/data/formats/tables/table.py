"""What every table format offers: names, and chunks of columns."""

import datetime
import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nntrain.core.errors import InputError
from nntrain.core.notices import notices
from nntrain.core.options import fold_name
from nntrain.core.types import Array
from nntrain.core.wording import counted, quoted
from nntrain.data.options import Reading

Cells = Any
"""One column's cells in one chunk, as an Arrow array."""
Chunk = list[Cells]

MAX_COLUMNS = 100_000
CHUNK_CELLS = 1 << 20

_TOTALS = re.compile(r"(grand |sub)?(totals?|totale|sum|summe|gesamt|totaal)\W*", re.IGNORECASE)


class Table(ABC):
    delimiter: str | None = None
    """None where numbers are stored as numbers."""
    folder = Path()
    """What the paths in its cells are relative to."""
    edited_by_hand = False
    spells_numbers = False
    """Whether stored numbers reach the readers as text."""
    written_names: Sequence[str] = ()
    """The file's own header, where `data.names` has taken its place."""
    notes: Sequence[str] = ()
    """The cells of any rows between the names and the data."""

    def __init__(self, label: str, reading: Reading, names: Sequence[str], place: str) -> None:
        self.label, self.reading = label, reading
        self.left_out: Counter[str] = Counter()
        if len(names) > MAX_COLUMNS:
            raise InputError(f"{place}: has over {MAX_COLUMNS:,} columns. Save it as arrays.")
        self.names = [encodable(name).strip() or f"column{i}" for i, name in enumerate(names, 1)]
        self.first_is_unnamed = reading.header and bool(names) and not names[0].strip()
        self._exact = {name: index for index, name in enumerate(self.names)}
        if len(self._exact) < len(names):
            name = Counter(self.names).most_common(1)[0][0]
            raise InputError(
                f"{place}: the column name {quoted(name)} is repeated. Rename one, or name every "
                "column in data.names."
            )
        self._folded: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            self._folded.setdefault(fold_name(name), []).append(index)

    @abstractmethod
    def read(self) -> Iterator[Chunk]:
        """Every row, in chunks that are not empty."""

    def place(self, row: int) -> str:
        return f"{self.label}, row {row + 1}"

    def find(self, name: str) -> int | None:
        """The column of this name or, failing that, the only one that differs just in case."""
        alike = self._folded.get(fold_name(name), [])
        return self._exact.get(name.strip(), alike[0] if len(alike) == 1 else None)

    def chunks(self, categories: Container[str] = ()) -> Iterator[Chunk]:
        """The rows, without a totals row. A cell that is one of `categories` marks no totals."""
        self.left_out.clear()
        chunks = self.read()
        chunk, rows = next(chunks, None), 0
        while chunk is not None:
            following = next(chunks, None)
            rows += len(chunk[0])
            if following is None and self.edited_by_hand and rows > 2:
                word = _totals_label(chunk)
                if word and word not in categories and self.drops_totals(rows - 1, quoted(word)):
                    chunk = [cells[:-1] for cells in chunk]
            if len(chunk[0]):
                yield chunk
            chunk = following

    def drops_totals(self, row: int, sign: str) -> bool:
        if self.reading.totals == "refuse":
            raise InputError(
                f"{self.place(row)}: the last row looks like totals ({sign}). Delete it, or set "
                "data.totals to drop or keep."
            )
        if self.reading.totals == "drop":
            self.left_out["of totals"] += 1
        return self.reading.totals == "drop"

    def report_left_out(self) -> None:
        for reason, count in (+self.left_out).items():
            notices.warning(f"{self.label}: left out {counted(count, 'row')} {reason}.")


def is_text(cells: Cells) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def is_list(cells: Cells) -> bool:
    """Whether each cell is a list of strings."""
    kind = cells.type
    are_lists = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return bool(are_lists and is_text(cells.values))


def as_text(cells: Cells) -> Cells:
    """Trimmed text, with null where a typed column has a gap."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    if _needs_python_to_spell(getattr(cells.type, "storage_type", cells.type)):
        cells = pa.array([spelled(value) for value in cells.to_pylist()], pa.string())
    return pc.utf8_trim_whitespace(cells if is_text(cells) else cells.cast(pa.string()))


def spelled(value: Any) -> str | None:
    """Any Python value as the text of a cell, or None if it is missing."""
    if value is None:
        return None
    if isinstance(value, str):
        return encodable(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float):
        return None if value != value else repr(float(value)).removesuffix(".0")
    if isinstance(value, datetime.timedelta):
        return spelled(value.total_seconds())
    if isinstance(value, bool | Mapping | list):
        with suppress(TypeError):
            return json.dumps(value)
    return encodable(str(value))


def encodable(text: str) -> str:
    """Half of a surrogate pair, which JSON can hold and UTF-8 cannot, is written as its escape."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _needs_python_to_spell(kind: pa.DataType) -> bool:
    types = pa.types
    is_bytes = types.is_binary(kind) or types.is_large_binary(kind) or types.is_binary_view(kind)
    others = types.is_fixed_size_binary, types.is_nested, types.is_interval
    return bool(is_bytes or any(test(kind) for test in others))


# Arrow's own conversions import pandas where it is installed, which takes longer than most reading.
def text_array(texts: Sequence[str]) -> Cells:
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(
        len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))
    )


def as_floats(cells: Cells) -> Array:
    """A new float64 array, with NaN for null."""
    cells = cells.cast(pa.float64(), safe=False)
    valid, data = cells.buffers()
    values = np.frombuffer(data, np.float64, len(cells), 8 * cells.offset).copy()
    if cells.null_count:
        bits = np.unpackbits(np.frombuffer(valid, np.uint8), bitorder="little")
        values[bits[cells.offset :][: len(cells)] == 0] = np.nan
    return values


def distinct(cells: Cells) -> tuple[list[str], Array]:
    """The distinct texts, and each cell's index among them. Each is then parsed only once."""
    encoded = as_text(cells).dictionary_encode(null_encoding="encode")
    return [text or "" for text in encoded.dictionary.to_pylist()], np.from_dlpack(encoded.indices)


def holds(cells: Cells, text: bytes) -> bool:
    """Whether any cell holds `text`, found by one fast search of the column's bytes."""
    data = cells.buffers()[2]
    return data is not None and text in data.to_pybytes()


def text_chunks(rows: Iterable[Sequence[str | None]], width: int) -> Iterator[Chunk]:
    rows = iter(rows)
    while batch := list(islice(rows, max(64, CHUNK_CELLS // 4 // width))):
        yield [pa.array(cells, pa.string()) for cells in zip(*batch, strict=True)]


def _totals_label(chunk: Chunk) -> str | None:
    """The last row's first filled cell, if that is a word for totals that no other row has."""
    for cells in chunk:
        if text := (cells[-1].as_py() or "").strip():
            marks = _TOTALS.fullmatch(text) and pc.sum(pc.equal(as_text(cells), text)).as_py() == 1
            return str(text) if marks else None
    return None
