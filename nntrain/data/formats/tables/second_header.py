"""Recognising rows of units or question wordings, between a table's names and its data."""

from collections import Counter
from collections.abc import Sequence

from nntrain.data.formats.tables.dates import is_date
from nntrain.data.formats.tables.numbers import GAPS, is_number
from nntrain.data.formats.tables.quantities import read_duration, split_quantity

_MOST_NOTES = 3
_FEWEST_ROWS = 5
_COLUMNS_EXAMINED = 50


def count_note_rows(rows: Sequence[Sequence[str]]) -> int:
    """How many of the first `rows` below the names are notes, and not data."""
    count = 0
    while count < _MOST_NOTES and len(rows) >= _MOST_NOTES + _FEWEST_ROWS:
        if not _is_notes(rows[count], rows[_MOST_NOTES:]):
            break
        count += 1
    return count


def _is_notes(row: Sequence[str], data: Sequence[Sequence[str]]) -> bool:
    """No cell of it is like those below, and several are clearly unlike them."""
    unlike = 0
    for index, cell in enumerate(row[:_COLUMNS_EXAMINED]):
        if (text := cell.strip()).lower() in GAPS:
            continue
        cells = (own[index].strip() for own in data if index < len(own))
        below = Counter(own for own in cells if own.lower() not in GAPS)
        if text in below or _is_value(text):
            return False
        holds_values = sum(map(_is_value, list(below)[:20])) > 0.8 * min(len(below), 20)
        # Among categories that nearly all repeat, a new one is a surprise.
        singles = sum(count == 1 for count in below.values())
        unlike += holds_values or (below.total() >= 20 and singles <= 0.02 * below.total())
    return unlike >= 2


def _is_value(text: str) -> bool:
    if is_number(text) or is_date(text) or read_duration(text) is not None:
        return True
    return split_quantity(text) is not None and not text.startswith("1/")
