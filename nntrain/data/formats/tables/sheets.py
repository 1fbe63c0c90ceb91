"""A sheet of a workbook."""

import datetime
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from nntrain.core.errors import InputError, import_extra
from nntrain.core.files import shown
from nntrain.core.wording import listed, quoted, suggest
from nntrain.data.formats.tables.grid import Grid, Line
from nntrain.data.formats.tables.table import spelled
from nntrain.data.options import Reading

_DAY_ZERO = datetime.date(1899, 12, 31)
_BEFORE_FALSE_LEAP_DAY = datetime.timedelta(days=59)  # Excel takes 1900 for a leap year.
_LONGEST = datetime.timedelta(days=1000)


class Sheet(Grid):
    spells_numbers = True

    def __init__(self, path: Path, reading: Reading, expected: Sequence[str]) -> None:
        calamine = import_extra("python_calamine", "xlsx", f"Reading {shown(path)}")
        try:
            book = calamine.CalamineWorkbook.from_path(str(path))
            merges = path.suffix.lower() != ".ods"
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=merges)
                for name in book.sheet_names
            }
        except (calamine.CalamineError, OSError) as error:
            raise InputError(f"{shown(path)}: is damaged or locked. Save it again.") from error
        used = [name for name, sheet in sheets.items() if sheet.height] or list(sheets)[:1]
        if reading.sheet is None and len(used) > 1:
            raise InputError(f"{shown(path)}: has sheets {listed(used)}. Choose with data.sheet.")
        if (name := reading.sheet or used[0]) not in sheets:
            raise InputError(f"{shown(path)}: has no sheet {quoted(name)}. {suggest(name, sheets)}")
        self.cells = sheets[name].to_python(skip_empty_area=False)
        super().__init__(shown(path), reading, expected)
        if not reading.legacy:
            self._fill_merged(sheets[name].merged_cell_ranges or ())
            self._spell_durations()

    def records(self) -> Iterator[Line]:
        for line, row in enumerate(self.cells, start=1):
            yield line, [spelled(cell) or "" for cell in row]

    def _fill_merged(self, ranges: Sequence[tuple[tuple[int, int], tuple[int, int]]]) -> None:
        """Only the first of some merged cells stores their value."""
        for (top, left), (bottom, right) in ranges:
            is_note = right - left >= max(1, self.required_width - 1)
            if self.header_line <= top < len(self.cells) and not is_note:
                for row in self.cells[top : bottom + 1]:
                    for column in range(left, min(right + 1, len(row))):
                        row[column] = self.cells[top][left]

    def _spell_durations(self) -> None:
        """Formatted as h:mm, 25 hours are stored as one o'clock on the first day of 1900."""
        rows = self.cells[self.header_line :]
        for index, cells in enumerate(zip(*rows, strict=True)):
            kinds = set(map(type, cells))
            if not kinds & {datetime.timedelta, datetime.date, datetime.datetime}:
                continue
            longest = _LONGEST if datetime.time in kinds else _BEFORE_FALSE_LEAP_DAY
            if any(isinstance(cell, datetime.date) and _length(cell) > longest for cell in cells):
                continue
            for row, cell in zip(rows, cells, strict=True):
                if isinstance(cell, datetime.timedelta | datetime.date | datetime.time):
                    row[index] = f"{_length(cell).total_seconds():f} seconds"


def _length(cell: Any) -> datetime.timedelta:
    if isinstance(cell, datetime.timedelta):
        return cell
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(_DAY_ZERO, cell)
    start = datetime.datetime.combine(_DAY_ZERO, datetime.time())
    length: datetime.timedelta = cell - (start if type(cell) is datetime.datetime else _DAY_ZERO)
    return length + datetime.timedelta(days=length.days > _BEFORE_FALSE_LEAP_DAY.days)
