"""Tables that are a grid of text, in which the header and the rows have to be found."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from nntrain.core.errors import InputError
from nntrain.core.notices import notices
from nntrain.core.options import fold_name
from nntrain.core.wording import counted, listed
from nntrain.data.formats.tables.numbers import is_number
from nntrain.data.formats.tables.second_header import count_note_rows
from nntrain.data.formats.tables.table import Chunk, Table, text_chunks
from nntrain.data.options import Reading

Line = tuple[int, list[str]]
"""A row's last line number, and its cells."""

HEAD_RECORDS = 200


class Grid(Table):
    edited_by_hand = True
    can_pad = True
    """False where a short row may lack any of its cells, and not just the last ones."""

    def __init__(self, label: str, reading: Reading, expected: Sequence[str]) -> None:
        """`expected` holds names that the header should have; a saved target comes first."""
        self.label, self.reading = label, reading
        head = list(islice((record for record in self.records() if _filled(record)), HEAD_RECORDS))
        if not head:
            raise InputError(f"{label}: is empty. It needs a header and rows.")
        width = usual_width([cells for _, cells in head])
        self.header_line, names = 0, [""] * width
        if reading.header:
            index = self._find_header(head, expected)
            self.header_line, names = head[index]
            if index:
                notices.info(f"{label}: passed over {counted(index, 'line')} above the header.")
            below = [cells for _, cells in head[index + 1 :]]
            if notes := self._note_rows(below):
                self.notes = [cell.strip() for cells in below[:notes] for cell in cells]
                self.header_line, below = head[index + notes][0], below[notes:]
            if below and not any(cell.strip() for cells in below for cell in cells[len(names) :]):
                names = names + [""] * (usual_width(below) - len(names))  # Trailing delimiters.
        self.required_width = len(names)
        if reading.header:
            self.required_width -= _trailing_blanks(names)
        if reading.names is not None:
            self.written_names = [fold_name(name) for name in names]
            names = self._renamed(len(names), reading.names, expected)
        super().__init__(label, reading, names, f"{label}:{max(self.header_line, 1)}")

    @abstractmethod
    def records(self) -> Iterator[Line]:
        """Every row of the file, whatever it holds."""

    def read(self) -> Iterator[Chunk]:
        return self.read_from(0)

    def read_from(self, row: int) -> Iterator[Chunk]:
        rows = (cells for _, cells in self._rows(self.left_out))
        return text_chunks(islice(rows, row, None), len(self.names))

    def place(self, row: int) -> str:
        line, _ = next(islice(self._rows(Counter()), row, None))
        return f"{self.label}:{line}"

    def _rows(self, left_out: Counter[str]) -> Iterator[Line]:
        width = len(self.names)
        left_out.clear()
        for line, cells in self.records():
            if line <= self.header_line:
                continue
            if not any(map(str.strip, cells)) and (width, len(cells)) != (1, 1):
                left_out["with nothing but separators"] += len(cells) > 1
                left_out["with nothing in the only column"] += width == 1
                continue
            short, long = len(cells) < self.required_width, any(map(str.strip, cells[width:]))
            if long or (short and not (self.can_pad and self.reading.ragged == "pad")):
                if self.reading.ragged != "skip":
                    if "\0" in "".join(cells):
                        raise nul_error(f"{self.label}:{line}")
                    fix = "pad or skip" if short and self.can_pad else "skip"
                    raise InputError(
                        f"{self.label}:{line}: this row has {counted(len(cells), 'cell')}, but the "
                        f"header has {self.required_width}. Correct its delimiters or quotes, "
                        f"or set data.ragged to {fix}."
                    )
                left_out["with the wrong number of cells"] += 1
                continue
            yield line, cells[:width] + [""] * (width - len(cells))

    def _find_header(self, head: list[Line], expected: Sequence[str]) -> int:
        """The first well-filled row with the most expected names; titles and notes are sparse."""
        wanted = {fold_name(name) for name in expected}
        filled = [_filled(record) for record in head]
        full = sorted(filled)[len(filled) // 2]
        candidates = [index for index, count in enumerate(filled) if 2 * count > full]
        matches = {i: len(wanted & {fold_name(cell) for cell in head[i][1]}) for i in candidates}
        if any(matches.values()):
            most = max(matches.values())
            named = [index for index in candidates if matches[index] == most]
            index = next((index for index in named if filled[index] >= full - 1), named[0])
            # Under a row that is as full, one match is more likely a value than a name.
            is_value = len(named) > 1 or any(map(is_number, head[index][1]))
            if not (most == 1 and is_value and max(filled[:index], default=0) >= full):
                return index
        index = next(index for index in candidates if filled[index] >= full - 1)
        line, cells = head[index]
        numbers = sum(map(is_number, cells))
        if (
            numbers
            and numbers >= max((sum(map(is_number, r)) for _, r in head[-3:]), default=0) - 1
        ):
            raise InputError(
                f"{self.label}:{line}: there seems to be no header: the first row holds numbers. "
                "Add a row of names, or set data.header: false, which names the columns column1 "
                f"to column{len(cells)}."
            )
        return index

    def _note_rows(self, below: list[list[str]]) -> int:
        """How many of the rows `below` the names belong to the header."""
        if self.reading.header_rows is not None:
            return min(self.reading.header_rows - 1, len(below))
        if count := 0 if self.reading.legacy else count_note_rows(below, self.reading.header_notes):
            notices.warning(
                f"{self.label}: passed over {counted(count, 'row')} of units or notes under the "
                f"header, which holds {listed(filter(None, below[0]), 3)}. If that is data, "
                "set data.header_rows: 1."
            )
        return count

    def _renamed(self, width: int, names: Sequence[str], expected: Sequence[str]) -> list[str]:
        if width == len(names) - 1 and len(expected) > 1:  # Rows to predict lack the target.
            names = [name for name in names if name != expected[0]]
        if width != len(names):
            raise InputError(
                f"{self.label}: has {counted(width, 'column')}, but data.names gives "
                f"{len(names)}. Give one name for each."
            )
        return list(names)


def nul_error(place: str) -> InputError:
    return InputError(
        f"{place}: holds a NUL byte, so it is damaged or is not a table. Remove the byte, or save "
        "the table again."
    )


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width] * min(width, 3), width))


def _filled(record: Line) -> int:
    return sum(1 for cell in record[1] if cell.strip())


def _trailing_blanks(names: Sequence[str]) -> int:
    return next((count for count, name in enumerate(reversed(names)) if name.strip()), len(names))
