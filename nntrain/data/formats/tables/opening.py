"""Opening a table of any format."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from nntrain.core.errors import InputError
from nntrain.core.files import shown
from nntrain.core.wording import quoted
from nntrain.data.formats.archives import inner_name, is_zip
from nntrain.data.formats.array_files import is_array_file
from nntrain.data.formats.tables.delimited import Delimited, open_text
from nntrain.data.formats.tables.sheets import Sheet
from nntrain.data.formats.tables.table import (
    CHUNK_CELLS,
    Chunk,
    Table,
    encodable,
    spelled,
    text_chunks,
)
from nntrain.data.options import Reading, Source

_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def open_table(source: Source, reading: Reading, expected: Sequence[str]) -> Table:
    if not isinstance(path := source.x, Path):
        targets = [] if source.y is None else [source.y]
        if np.ndim(source.y) == 2 and np.shape(source.y)[1] > 1:
            targets = (
                [np.asarray(source.y[own]) for own in source.y.columns]
                if hasattr(source.y, "columns")
                else list(np.transpose(source.y))
            )
        return Frame(source.x, reading, dict(zip(expected, targets, strict=False)))
    if path.is_dir() or is_array_file(path):
        raise InputError(f"{source}: is not a table, but the model takes one. Give a CSV file.")
    table = _open_file(source, path, reading, expected)
    table.folder = path.parent
    return table


def _open_file(source: Source, path: Path, reading: Reading, expected: Sequence[str]) -> Table:
    name = inner_name(path)
    if is_zip(path) and name.endswith((*_PARQUET, *_WORKBOOKS)):
        raise InputError(f"{source}: holds {quoted(name)}, which is not text. Unzip it.")
    if name.endswith(_PARQUET):
        return Parquet(path, reading)
    if name.endswith((".jsonl", ".ndjson", ".json")):
        return JsonLines(path, reading)
    if name.endswith(_WORKBOOKS):
        return Sheet(path, reading, expected)
    return Delimited(path, reading, expected)


class Frame(Table):
    """A pandas, Polars or Arrow table, a dict of columns, or a list of rows as dicts."""

    def __init__(self, frame: Any, reading: Reading, targets: Mapping[str, Any]) -> None:
        if isinstance(frame, Sequence):
            keys = dict.fromkeys(key for row in frame for key in row)
            frame = {key: [row.get(key) for row in frame] for key in keys}
        if hasattr(frame, "items"):
            names = [encodable(str(name)) for name, _ in frame.items()]
            self.table = pa.table([_to_arrow(cells) for _, cells in frame.items()], names=names)
        else:
            self.table = frame.to_arrow() if hasattr(frame, "to_arrow") else pa.table(frame)
        for name, cells in targets.items():
            if np.size(cells) != len(self.table):
                raise InputError("With a frame, y must hold one target for each row. Check y.")
            self.table = self.table.append_column(name, _to_arrow(np.ravel(cells)))
        super().__init__("the given data", reading, self.table.column_names, "the given data")

    def read(self) -> Iterator[Chunk]:
        return _typed_chunks(self.table.to_batches(_chunk_rows(self)))


class Parquet(Table):
    def __init__(self, path: Path, reading: Reading) -> None:
        import pyarrow.parquet

        self.label = shown(path)
        try:
            # With pre_buffer, or with no buffer_size, far more than one batch is held in memory.
            self.file = pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16)
        except (pa.ArrowException, OSError) as error:
            raise self._damaged() from error
        super().__init__(self.label, reading, self.file.schema_arrow.names, self.label)

    def read(self) -> Iterator[Chunk]:
        try:
            yield from _typed_chunks(self.file.iter_batches(_chunk_rows(self)))
        except (pa.ArrowException, OSError) as error:
            raise self._damaged() from error

    def _damaged(self) -> InputError:
        return InputError(f"{self.label}: is damaged or is not Parquet. Save it again.")


class JsonLines(Table):
    spells_numbers = True

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self.label, self.reading = path, shown(path), reading
        self.keys = list(dict.fromkeys(key for _, row in self._objects() for key in row))
        if not self.keys:
            raise InputError(f"{self.label}: is empty. It needs one JSON object on each line.")
        super().__init__(self.label, reading, self.keys, self.label)

    def read(self) -> Iterator[Chunk]:
        rows = ([spelled(row.get(key)) for key in self.keys] for _, row in self._objects())
        return text_chunks(rows, len(self.keys))

    def place(self, row: int) -> str:
        return f"{self.label}:{next(islice(self._objects(), row, None))[0]}"

    def _objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None)
        with open_text(self.path, self.reading.encoding) as file:
            for line, text in enumerate(file, start=1):
                try:
                    row = decoder.decode(text) if text.strip() else None
                except json.JSONDecodeError, RecursionError:
                    row = text
                if isinstance(row, dict):
                    yield line, row
                elif row is not None:
                    raise InputError(
                        f"{self.label}:{line}: is not one whole JSON object. Put each row on a "
                        'line of its own, as {"name": value, ...}.'
                    )


def _to_arrow(cells: Any) -> Any:
    if isinstance(cells, str) or not isinstance(cells, Iterable):
        cells = [cells]  # One row, given as a dict of values.
    if hasattr(getattr(cells, "dt", None), "start_time"):  # Periods of pandas, such as months.
        cells = cells.dt.start_time
    try:
        return pa.array(cells, from_pandas=True)
    except pa.ArrowException, OverflowError, TypeError, UnicodeError:
        # Mixed or unusual types are settled as a CSV's would be.
        values = cells.to_numpy(object, na_value=None) if hasattr(cells, "to_numpy") else cells
        return pa.array([spelled(value) for value in np.asarray(values, object)], pa.string())


def _chunk_rows(table: Table) -> int:
    return max(64, CHUNK_CELLS // max(len(table.names), 1))


def _typed_chunks(batches: Iterable[Any]) -> Iterator[Chunk]:
    for batch in batches:
        if len(batch):
            yield [_plain(cells) for cells in batch.columns]


def _plain(cells: Any) -> Any:
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_string_view(cells.type) or pa.types.is_null(cells.type):
        return cells.cast(pa.string())
    return cells
