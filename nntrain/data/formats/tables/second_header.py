"""Recognising rows of units or question wordings, between a table's names and its data."""

from collections import Counter
from collections.abc import Collection, Sequence

from nntrain.data.formats.tables.dates import is_date
from nntrain.data.formats.tables.numbers import GAPS, is_number
from nntrain.data.formats.tables.quantities import read_duration, split_quantity

_MOST_NOTES = 3
_FEWEST_ROWS = 5
_COLUMNS_EXAMINED = 50


def count_note_rows(rows: Sequence[Sequence[str]], known: Collection[str] | None) -> int:
    """How many of the first `rows` below the names are notes, and not data.

    `known` holds the notes of the training table, when this is a later one. A new category may then
    be data, so only words above numbers count as a sign.
    """
    for count, row in enumerate(rows[:_MOST_NOTES]):
        cells = {cell.strip() for cell in row} - {""}
        if known and len(cells.intersection(known)) > len(cells) / 2:
            continue
        data = rows[_MOST_NOTES:]
        if len(data) < _FEWEST_ROWS or not _is_notes(row, data, trusts_words=known is None):
            return count
    return min(len(rows), _MOST_NOTES)


def _is_notes(row: Sequence[str], data: Sequence[Sequence[str]], trusts_words: bool) -> bool:
    """No cell of it is like those below, and several are clearly unlike them."""
    unlike = filled = 0
    for index, cell in enumerate(row[:_COLUMNS_EXAMINED]):
        if (text := cell.strip()).lower() in GAPS:
            continue
        filled += 1
        cells = (own[index].strip() for own in data if index < len(own))
        below = Counter(own for own in cells if own.lower() not in GAPS)
        if text in below or _is_value(text):
            return False
        holds_values = sum(map(_is_value, list(below)[:20])) > 0.8 * min(len(below), 20)
        # Among categories that nearly all repeat, a new one is a surprise.
        singles = sum(count == 1 for count in below.values())
        repeat = below.total() >= 20 and singles <= 0.02 * below.total()
        unlike += holds_values or (trusts_words and repeat and _is_wordy(text, below))
    return unlike >= 2 or (unlike == filled == 1 and len(row) > 1 and trusts_words)


def _is_wordy(text: str, values: Collection[str]) -> bool:
    """Whether it reads like a question or a note, and not like a rare category."""
    return not text.replace("-", "").replace("_", "").isalnum() or len(text) > 1.5 * max(
        map(len, values)
    )


def _is_value(text: str) -> bool:
    if is_number(text) or is_date(text) or read_duration(text) is not None:
        return True
    return split_quantity(text) is not None and not text.startswith("1/")
