"""Inferring a column's kind from a sample of its cells."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from nntrain.data.formats.tables.cells import plain_dates, plain_numbers
from nntrain.data.formats.tables.dates import is_date
from nntrain.data.formats.tables.numbers import GAPS, is_number
from nntrain.data.formats.tables.table import Cells, distinct
from nntrain.data.inputs import (
    COLUMNS,
    CategoryColumn,
    Column,
    DateColumn,
    NumberColumn,
    UnusedColumn,
)
from nntrain.tasks.labels import label_key

_TEXTS_EXAMINED = 2000
_WITH_UNIT = re.compile(r"-?\d[\d.,]*\s?(?P<unit>[^\d\s.,]{1,8}\d?)")


def infer_kind(name: str, cells: Cells, missing: Sequence[str]) -> Column:
    """Numbers with a few words among them count as numbers, so that reading names the words."""
    kind = cells.type
    if pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        return UnusedColumn(name=name, note="not text or numbers")
    if pa.types.is_boolean(kind):
        return CategoryColumn(name=name)
    if plain_dates(cells) is not None and plain_numbers(cells, None) is None:
        return DateColumn(name=name)
    if plain_numbers(cells, None) is not None:
        return NumberColumn(name=name)
    texts, index = distinct(cells)
    gaps = GAPS | {label_key(text) for text in missing}
    cell_count: Counter[str] = Counter()
    text_count: Counter[str] = Counter()
    units: Counter[str] = Counter()
    step = -(-len(texts) // _TEXTS_EXAMINED)
    for text, count in zip(texts[::step], np.bincount(index)[::step].tolist(), strict=True):
        if label_key(text) not in gaps:
            found = "number" if is_number(text) else "date" if is_date(text) else "word"
            cell_count[found] += count
            text_count[found] += 1
            if measure := _WITH_UNIT.fullmatch(text):
                units[measure["unit"]] += 1
    if max(units.values(), default=0) > max(10, 0.9 * text_count.total()):
        return NumberColumn(name=name)  # "39.5 mm" is neither an id nor a category.
    best = max(("number", "date"), key=lambda found: cell_count[found])
    others = cell_count.total() - cell_count[best]
    few_cells = others <= max(0.05 * cell_count.total(), min(2, cell_count[best] / 3))
    few_texts = text_count.total() - text_count[best] <= 5 and text_count[best] > 10
    if cell_count[best] and (few_cells or few_texts):
        return COLUMNS[best](name=name, kind=best)
    note = f"mixes {best}s and words" if cell_count[best] else ""
    return CategoryColumn(name=name, note=note)
