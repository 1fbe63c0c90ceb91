"""Inferring a column's kind from a sample of its cells."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nntrain.core.types import Array
from nntrain.data.formats.tables.cells import plain_dates, plain_numbers, sampled_texts
from nntrain.data.formats.tables.dates import is_date, with_separators
from nntrain.data.formats.tables.numbered_dates import as_seconds, numbering_of
from nntrain.data.formats.tables.numbers import is_number
from nntrain.data.formats.tables.quantities import are_units, read_duration, split_quantity
from nntrain.data.formats.tables.table import Cells, as_floats, as_text, distinct, is_text
from nntrain.data.inputs.names import names_a_birth, names_a_date, names_a_duration, names_a_time
from nntrain.data.options import Kind, Reading
from nntrain.tasks.labels import are_flags, label_key

_FEW_VALUES = 10
_YEAR = 365.25 * 86_400


def infer_kind(name: str, cells: Cells, reading: Reading, is_target: bool = False) -> Kind:
    """Numbers with a few words among them count as numbers, so that reading names the words."""
    kind = cells.type
    if pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        return "unused"
    if pa.types.is_boolean(kind):
        return "category"
    if (numbers := plain_numbers(cells, None)) is not None:
        if reading.legacy or pa.types.is_duration(kind):
            return "number"
        if not is_target and _are_dates(name, numbers):
            return "date"
        return "category" if not is_target and _has_leading_zeros(cells) else "number"
    if plain_dates(cells) is not None:
        return "date"
    texts = sampled_texts(cells, reading)
    found = {
        text: "number" if is_number(text) else "date" if is_date(text) else "word" for text in texts
    }
    if not reading.legacy:
        if are_flags({label_key(text) for text in texts}):
            return "category"
        found |= _quantities(texts, found, clocks=is_target or names_a_duration(name))
        found |= {text: "date" for text in texts if with_separators(text) != text}
        plain = [text for text in texts if text.replace(".", "", 1).isdecimal()]
        if plain and not is_target and _are_dates(name, np.array(plain, float)):
            found |= dict.fromkeys(plain, "date")
    best = _usual_kind(texts, found)
    is_code = best == "number" and not (reading.legacy or is_target) and _has_leading_zeros(cells)
    return "category" if is_code else best


def mixture_note(cells: Cells, reading: Reading) -> str:
    """What to say of a category that has numbers or dates among its values."""
    texts = sampled_texts(cells[:2000], reading, 200)
    for kind, test in (("number", is_number), ("date", is_date)):
        if 0 < sum(map(test, texts)) < len(texts):
            return f"mixes {kind}s and words"
    return ""


def _usual_kind(texts: Counter[str], found: dict[str, str]) -> Kind:
    """Numbers or dates, if few cells are anything else."""
    cell_count: Counter[str] = Counter()
    for text, count in texts.items():
        cell_count[found[text]] += count
    text_count = Counter(found.values())
    best: Kind = "date" if cell_count["date"] > cell_count["number"] else "number"
    others = cell_count.total() - cell_count[best]
    few_cells = others <= max(0.05 * cell_count.total(), min(2, cell_count[best] / 3))
    few_texts = text_count.total() - text_count[best] <= 5 and text_count[best] > _FEW_VALUES
    return best if cell_count[best] and (few_cells or few_texts) else "category"


def _quantities(texts: Counter[str], found: dict[str, str], clocks: bool) -> dict[str, str]:
    """The texts that are numbers with a unit, or durations. `clocks` says that 12:30 is one."""
    if len(texts) <= min(_FEW_VALUES, texts.total() / 2):
        return {}  # These are labels, such as "<=50K" and ">50K", or "36 months" and "60 months".
    words = [text for text in texts if found[text] == "word"]
    durations = [text for text in words if read_duration(text) is not None]
    if clocks or durations:
        dates = (text for text in texts if found[text] == "date")
        durations += [text for text in dates if read_duration(text) is not None]
    measures = {text: own.unit for text in words if (own := split_quantity(text)) is not None}
    if not are_units(set(measures.values()) - {""}):
        measures = {}
    return dict.fromkeys([*durations, *measures], "number")


def _has_leading_zeros(cells: Cells) -> bool:
    """Whether whole numbers are written as 00501, which marks them as codes."""
    if (
        not is_text(cells)
        or not pc.any(padded := pc.match_substring_regex(cells, r"^\s*0\d+\s*$")).as_py()
    ):
        return False
    if pc.any(pc.match_substring_regex(cells, r"\d[.,]\d*[1-9]")).as_py():
        return False
    if np.mean(np.bincount(index := distinct(cells)[1])[index] == 1) > 0.6 and len(cells) >= 20:
        return False  # As a category it would be of no use, while its order may still be.
    # One stray 05 among prices is no code. Codes have one width, or are often padded.
    widths, is_padded = as_floats(pc.utf8_length(as_text(cells))), as_floats(padded) == 1
    filled = widths > 0
    one_width = np.mean(widths[filled] == np.median(widths[is_padded])) > 0.95
    return bool(is_padded[filled].mean() >= 0.05 or (one_width and widths[is_padded].min() > 2))


def _are_dates(name: str, numbers: Array) -> bool:
    """Whether the name speaks of a date, and the numbers are likely dates in some numbering."""
    if not names_a_time(name) or (numbering := numbering_of(numbers)) in (None, "Y"):
        return False
    assert numbering is not None
    years = 1970 + as_seconds(numbers[numbers > 0], numbering) / _YEAR
    first, last = 1900, 2100
    if numbering == "serial":  # Any smallish number would do as a serial, so more is asked.
        if not names_a_date(name):
            return False
        first = 1905 if names_a_birth(name) else 1950
    elif not numbering.startswith("Y") and not names_a_birth(name):
        first, last = (1975, 2100) if names_a_date(name) else (1990, 2040)
    return bool(len(years) and np.mean((years >= first) & (years < last + 1)) >= 0.9)
