"""Delimited text. Arrow reads regular rows fast; at the first irregular one, Python takes over."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nntrain.core.errors import InputError
from nntrain.core.files import shown
from nntrain.core.machine import SharedSetting
from nntrain.core.options import fold_name
from nntrain.core.types import Array
from nntrain.data.formats.archives import UNREADABLE, is_zip, open_decoded
from nntrain.data.formats.tables.grid import HEAD_RECORDS, Grid, Line, nul_error, usual_width
from nntrain.data.formats.tables.table import Chunk, as_floats, as_text, holds
from nntrain.data.options import Reading

_DELIMITERS = "\t;|,"  # On a tie the rarer wins: commas also stand in numbers and prose.
_BLOCK_BYTES = 1 << 22
_LONGEST_CELL = 1 << 24
_MOST_ARROW_COLUMNS = 30_000
"""Arrow's reader takes about 5 kB for each column, however few rows there are."""


@contextmanager
def _allowing_long_cells() -> Iterator[None]:
    limit = csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    try:
        yield
    finally:
        csv.field_size_limit(limit)


_while_parsing = SharedSetting(_allowing_long_cells)


class Delimited(Grid):
    delimiter: str

    def __init__(self, path: Path, reading: Reading, expected: Sequence[str]) -> None:
        self.path = path
        with open_text(path, reading.encoding) as file:
            head = list(islice((line for line in file if line.strip()), HEAD_RECORDS))
        _refuse_other_formats(path, reading.encoding, head)
        declared = re.fullmatch(r'"?sep=(.)"?\W*', head[0] if head else "", re.IGNORECASE)
        self.declares_delimiter = declared is not None
        self.delimiter = reading.delimiter or (
            declared[1] if declared else _likeliest_delimiter(head, expected)
        )
        self.can_pad = self.delimiter != " " or reading.delimiter is not None
        super().__init__(shown(path), reading, expected)

    def records(self) -> Iterator[Line]:
        pending: list[str] = []

        def lines(file: IO[str]) -> Iterator[str]:
            for line in file:
                pending.append(line)
                yield line

        with _while_parsing, open_text(self.path, self.reading.encoding) as file:
            reader = csv.reader(lines(file), delimiter=self.delimiter, skipinitialspace=True)
            try:
                for cells in reader:
                    if len(pending) > 1:  # Lenient parsing lets a stray quote swallow rows.
                        next(csv.reader(pending, reader.dialect, strict=True))
                    pending.clear()
                    if reader.line_num > self.declares_delimiter:
                        yield reader.line_num, cells
            except csv.Error as error:
                raise InputError(
                    f"{self.label}:{reader.line_num - len(pending) + 1}: a quote opens here and "
                    'is not properly closed. Close it, or write a quote inside a cell as "".'
                ) from error

    def read(self) -> Iterator[Chunk]:
        rows = 0
        try:
            for chunk in self._regular_chunks():
                rows += len(chunk[0])
                yield chunk
        except (pa.ArrowException, _IrregularError, UnicodeError, *UNREADABLE):
            yield from self.read_from(rows)

    def _regular_chunks(self) -> Iterator[Chunk]:
        names = [str(index) for index in range(len(self.names))]
        if len(names) == 1:  # Here a blank line may be a gap, and must be counted.
            raise _IrregularError
        if len(names) > _MOST_ARROW_COLUMNS or is_zip(self.path):  # Arrow cannot unzip.
            raise _IrregularError
        zipped = "gzip" if self.path.suffix.lower() == ".gz" else None
        reader = pyarrow.csv.open_csv(
            pa.input_stream(self.path, zipped),
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=self.header_line or self.declares_delimiter,
                block_size=_BLOCK_BYTES,
                encoding=self.reading.encoding,
            ),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                strings_can_be_null=True,
                null_values=[""],
            ),
        )
        for batch in reader:
            if any(map(_has_loose_quotes, batch.columns)):
                raise _IrregularError
            if (blank := _blank_rows(batch.columns)).any():
                self.left_out["with nothing but separators"] += int(blank.sum())
                batch = batch.filter(~blank)
            if len(batch):
                yield batch.columns


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    try:
        with open_decoded(path, encoding, newline="") as file:
            yield file
    except UnicodeError as error:
        with open_decoded(path, "utf-8", "replace", newline="") as file:
            line = next((n for n, text in enumerate(file, start=1) if "\ufffd" in text), 1)
        raise _not_text(f"{shown(path)}:{line}", encoding) from error


class _IrregularError(Exception):
    pass


def _not_text(place: str, encoding: str) -> InputError:
    return InputError(
        f"{place}: this is not {encoding.upper()} text. Save it as UTF-8, or set data.encoding: "
        "Windows programs often write cp1252 or utf-16."
    )


def _refuse_other_formats(path: Path, encoding: str, head: list[str]) -> None:
    text = "".join(head)
    if text.count("\0") > len(text) / 4:  # UTF-16 gives one for each Latin letter.
        raise _not_text(shown(path), encoding)
    if "\0" in text:
        with open_text(path, encoding) as file:
            line = next(number for number, row in enumerate(file, start=1) if "\0" in row)
        raise nul_error(f"{shown(path)}:{line}")
    if re.search(r"^\s*@relation\s", text, re.IGNORECASE | re.MULTILINE) or (
        path.suffix.lower() == ".arff"
    ):
        raise InputError(f"{shown(path)}: is an ARFF file, which is not read. Save it as CSV.")


def _likeliest_delimiter(head: list[str], expected: Sequence[str]) -> str:
    """Spaces also stand within cells, so they count only where nothing else divides the rows."""
    is_one_column = any(fold_name(line) in map(fold_name, expected) for line in head[:1])
    if is_one_column:
        return ","
    regularity = {mark: _regularity(head, mark) for mark in _DELIMITERS}
    spaced = _regularity([line.strip() for line in head], " ") > 0.9 * len(head)
    if max(regularity.values()) <= 0 and spaced:
        return " "
    return max(_DELIMITERS, key=regularity.__getitem__)


def _regularity(lines: list[str], delimiter: str) -> int:
    """How many rows `delimiter` cuts into the same number of cells."""
    with _while_parsing:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    width = usual_width(rows) if rows else 0
    if width > 1:
        return sum(len(row) == width for row in rows)
    return 0 if delimiter == "," else -1  # A file of one column counts as CSV.


def _has_loose_quotes(cells: pa.Array) -> bool:
    if holds(cells, b"\n") or holds(cells, b"\r"):
        return True
    return holds(cells, b'"') and pc.any(pc.match_substring_regex(cells, '^ +"')).as_py()


def _blank_rows(chunk: Chunk) -> Array:
    blank = np.ones(len(chunk[0]), bool)
    for cells in chunk:
        if blank.any():
            blank &= ~(as_floats(pc.binary_length(as_text(cells))) > 0)
    return blank
