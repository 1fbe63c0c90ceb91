"""Writing batches of predictions to CSV, JSON Lines or Parquet."""

import itertools
import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from nntrain.core.errors import InputError
from nntrain.core.files import replacing, shown
from nntrain.core.machine import available_cores
from nntrain.core.wording import listed
from nntrain.data.formats.tables.table import is_text
from nntrain.engine.team import Team

_PRODUCTS_PER_CELL = 4000
_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
_HARMLESS = r"^ *([-+]|[-+][$€£]?[0-9.,]*[0-9][0-9.,]*([eE][-+]?[0-9]+)? ?%?) *$"
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"


def write_csv(
    batches: Iterable[pa.RecordBatch], file: IO[bytes], to_terminal: bool = False
) -> None:
    for number, batch in enumerate(batches):
        if number == 0:
            header = _csv_cells(pa.array(batch.schema.names), to_terminal).to_pylist()
            file.write((",".join(header) + "\n").encode())
        file.writelines(_csv_pieces(batch, to_terminal))


def save_predictions(batches: Iterable[pa.RecordBatch], path: Path) -> None:
    writers: dict[str, Any] = {
        ".csv": write_csv,
        ".jsonl": _write_json_lines,
        ".parquet": _write_parquet,
    }
    if (write := writers.get(path.suffix.lower() or ".csv")) is None:
        raise InputError(f"{shown(path)}: predictions cannot be written so. Use {listed(writers)}.")
    with replacing(path) as file:
        write(batches, file)


def _write_json_lines(batches: Iterable[pa.RecordBatch], file: IO[bytes]) -> None:
    for batch in batches:
        for row in batch.to_pylist():
            for name, value in row.items():
                if isinstance(value, float) and not math.isfinite(value):
                    row[name] = None
            file.write((json.dumps(row, ensure_ascii=False, default=str) + "\n").encode())


def _write_parquet(batches: Iterable[pa.RecordBatch], file: IO[bytes]) -> None:
    import pyarrow.parquet

    first = next(batches := iter(batches))
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for batch in itertools.chain([first], batches):
            writer.write_batch(batch)


def _csv_pieces(batch: pa.RecordBatch, to_terminal: bool) -> list[bytes]:
    """Formatting the numbers takes as long as predicting them, so it also uses every core."""
    team = Team(available_cores(), _PRODUCTS_PER_CELL * batch.num_rows * batch.num_columns)
    pieces = [b""] * team.threads

    def spell(thread: int, rows: slice) -> None:
        cells = [_csv_cells(column, to_terminal) for column in batch[rows].columns]
        lines = pc.binary_join_element_wise(*cells, ",")
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
        pieces[thread] = text[0].as_buffer().to_pybytes() + b"\n"

    if batch.num_rows:
        team.split(batch.num_rows, spell)
    return pieces


def _csv_cells(column: pa.Array, to_terminal: bool) -> pa.Array:
    """Numbers read back exactly. Text that a spreadsheet would run gets a leading apostrophe."""
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        column = pa.array(
            [None if cell is None else str(cell) for cell in column.to_pylist()], pa.string()
        )
    cells = column.cast(pa.string()).fill_null("")
    if not is_text(column):
        return cells
    if to_terminal:
        cells = pc.replace_substring_regex(cells, _CONTROLS, "\ufffd")
    is_formula = pc.and_not(
        *(pc.match_substring_regex(cells, form) for form in (_FORMULA_START, _HARMLESS))
    )
    cells = pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
    wrapped = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    # Semicolons and tabs too: a spreadsheet set to split there would find a new cell after one.
    return pc.if_else(pc.match_substring_regex(cells, r'[",;\t\r\n]'), wrapped, cells)
