"""Inferring from a column's cells which units, multipliers or durations it is written in."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from nntrain.data.formats.tables.numbers import is_number
from nntrain.data.formats.tables.quantities import (
    MULTIPLIERS,
    SECONDS_IN,
    currency_in,
    is_clear_multiplier,
    read_duration,
    split_quantity,
)


class Notation(NamedTuple):
    """`NumberColumn` has these fields, and describes them."""

    units: tuple[str, ...] = ()
    abbreviated: bool = False
    duration: float | None = None
    months: bool = False
    needs_unit: bool = False


def notation_of(texts: Sequence[str]) -> Notation:
    marked = [text for text in texts if not is_number(text) or currency_in(text)]
    found = [own.unit if (own := split_quantity(text)) else None for text in marked]
    units = {unit for unit in found if unit}
    if durations := _as_durations(marked, units, compound=None in found):
        return durations

    suffixes = {unit for unit in units if not currency_in(unit)}
    if suffixes and suffixes <= MULTIPLIERS.keys():
        written = (re.sub(r".*\d", "", text).rstrip("+") for text in marked)
        if len(suffixes) > 1 or any(map(is_clear_multiplier, written)):
            return Notation(tuple(sorted(units - suffixes)), abbreviated=True)
    with_unit = sum(map(bool, found))
    bare = len(texts) - with_unit - found.count(None)
    if suffixes and with_unit <= min(3, bare / 10):
        return Notation()  # These are typing errors, such as 1O for 10, and reading names them.
    if (bare and len(units) > 1) or (suffixes and bare > len(texts) / 10):
        units.add("")
    return Notation(tuple(sorted(units)))


def _as_durations(marked: Sequence[str], units: set[str], compound: bool) -> Notation | None:
    """`compound` says that some texts are more than one number with one unit."""
    timed = sum(
        read_duration(text.replace(",", ".")) is not None or read_duration(text) is not None
        for text in marked
    )
    if timed <= 0.9 * len(marked) or not units <= SECONDS_IN.keys():
        return None
    if compound or len(units) > 1:
        initials = set(re.findall(r":|(?<![a-z])[a-z]", " ".join(marked).lower()))
        months = "y" in initials and not initials & set("hs:")
        return Notation(duration=1.0, months=months, needs_unit=not initials & set("s:"))
    unit = min(units, default="")
    # One letter may as well be metres or watts.
    return Notation(duration=SECONDS_IN[unit]) if len(unit) > 1 else None
