"""Settling a file's decimal mark and date order: from a column, its neighbours, or the model."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.types import Array
from nntrain.core.wording import quoted
from nntrain.data.formats.tables.dates import order_evidence
from nntrain.data.formats.tables.numbers import decimal_evidence
from nntrain.data.formats.tables.table import Chunk, Table, distinct, holds, is_text
from nntrain.data.reading.tables.schema import Column

_SETTINGS = {"number": "decimal", "date": "day_first"}


def settle_spellings(
    table: Table, columns: Mapping[int, Column], sample: Chunk, rows: Array, same_dialect: bool
) -> dict[int, Column]:
    """Give each column its format in this file. `rows` holds the sample's row numbers.

    A saved format settles only what the file leaves open. A saved decimal mark counts only
    with `same_dialect`: 1.234 does not mean the same between commas as between semicolons.
    """
    evidence: dict[int, tuple[Any, str | None]] = {}
    votes: dict[str, Counter[Any]] = {kind: Counter() for kind in _SETTINGS}
    for index, column in columns.items():
        cells = sample[index]
        marks = (b".", b",") if column.kind == "number" else (b"/", b"-")
        if column.kind in _SETTINGS and is_text(cells) and any(holds(cells, m) for m in marks):
            weigh = decimal_evidence if column.kind == "number" else order_evidence
            evidence[index] = weigh(distinct(cells[:200])[0])
            if evidence[index][0] is None:
                evidence[index] = weigh(distinct(cells)[0])
            if evidence[index][0] is not None:
                votes[column.kind][evidence[index][0]] += 1

    settled = dict(columns)
    for index, column in columns.items():
        if (setting := _SETTINGS.get(column.kind)) is None:
            continue
        own, doubtful = evidence.get(index, (None, None))
        neighbours = next(iter(votes[column.kind])) if len(votes[column.kind]) == 1 else None
        saved = getattr(column, setting) if same_dialect or column.kind == "date" else None
        given = getattr(table.reading, setting)
        if column.kind == "number" and doubtful and "." in doubtful and table.spells_numbers:
            own = own or "point"  # A stored number, which was spelled here with a point.
        choices = (given, own, *((saved, neighbours) if same_dialect else (neighbours, saved)))
        choice = next((choice for choice in choices if choice is not None), None)
        if choice is None and doubtful:
            if column.kind == "number" and "." in doubtful and table.delimiter != ";":
                choice = "point"
            else:
                texts, position = distinct(sample[index])
                row = rows[np.argmax(position == texts.index(doubtful))]
                raise _doubt(table.place(int(row)), column, doubtful)
        settled[index] = column.model_copy(update={setting: choice})
    return settled


def _doubt(place: str, column: Column, text: str) -> InputError:
    start = f"{place}: column {quoted(column.name)} holds {quoted(text)}, and nothing in the file"
    if column.kind == "date":
        return InputError(
            f"{start} says whether day or month comes first. Set data.day_first to true or false."
        )
    return InputError(
        f"{start} says whether that mark is for decimals or thousands. "
        "Set data.decimal to point or comma."
    )
