"""Deciding from a sample of its cells what a column holds, and whether it is of use."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from nntrain.core.types import Array
from nntrain.data.formats.tables.cells import plain_dates, plain_numbers
from nntrain.data.formats.tables.dates import is_date
from nntrain.data.formats.tables.numbers import GAPS, is_number
from nntrain.data.formats.tables.table import Cells, distinct
from nntrain.data.labels import label_key
from nntrain.data.reading.tables.schema import Column

_TEXTS_EXAMINED = 2000
_WITH_UNIT = re.compile(r"-?\d[\d.,]*\s?(?P<unit>[^\d\s.,]{1,8}\d?)")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|uuid|no|nr|number))\W*$|[a-z](Id|ID)$")


def infer_kind(name: str, cells: Cells, missing: Sequence[str]) -> Column:
    """A few words do not make numbers a category: reading will stop at the first, and name it."""
    kind = cells.type
    if pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        return Column(name=name, kind="unused", note="not text or numbers")
    if pa.types.is_boolean(kind):
        return Column(name=name, kind="category")
    if plain_dates(cells) is not None and plain_numbers(cells, None) is None:
        return Column(name=name, kind="date")
    if plain_numbers(cells, None) is not None:
        return Column(name=name, kind="number")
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
        return Column(name=name, kind="number")  # "39.5 mm" is neither an id nor a category.
    best = max(("number", "date"), key=lambda found: cell_count[found])
    others = cell_count.total() - cell_count[best]
    few_cells = others <= max(0.05 * cell_count.total(), min(2, cell_count[best] / 3))
    few_texts = text_count.total() - text_count[best] <= 5 and text_count[best] > 10
    if cell_count[best] and (few_cells or few_texts):
        return Column(name=name, kind=best)  # type: ignore[arg-type]
    note = f"mixes {best}s and words" if cell_count[best] else ""
    return Column(name=name, kind="category", note=note)


def why_unusable(column: Column, values: Array, cells: Cells, table_rows: int) -> str | None:
    """`values` is the sample as read. The answer is a reason to leave the column out."""
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) == 1:
        return "empty" if np.isnan(levels[0]) or distinct(cells)[0] == [""] else "constant"
    if len(values) < 20:
        return None
    if column.kind == "category":
        filled = [text for text in distinct(cells)[0] if text]
        wordy = np.mean([text.count(" ") for text in filled[:_TEXTS_EXAMINED]]) >= 3
        singles = np.count_nonzero(counts == 1)
        if wordy and singles >= 20 and singles > len(values[values != levels[counts.argmax()]]) / 2:
            return "free text"
        return "an id or a name" if singles > 0.6 * len(values) else None
    if column.kind == "number" and len(levels) == len(values) and np.all(levels == levels.round()):
        # Measurements would repeat in so narrow a range.
        counts_rows = levels[-1] - levels[0] < 2 * table_rows
        return "an id" if counts_rows or _ID_NAME.search(column.name) else None
    return None
