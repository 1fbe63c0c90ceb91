"""The spellings of numbers, and of gaps among them."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Literal

DecimalMark = Literal["point", "comma"]

LARGEST = 1e30
SHEET_ERRORS = frozenset(
    {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
    | {"#error!", "#nv", "#wert!", "#zahl!", "#bezug!"}
)
AMBIGUOUS_GAPS = SHEET_ERRORS | {"?", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n"}
"""Among numbers these are gaps. Among words, they may be words."""
GAPS = AMBIGUOUS_GAPS | {"", "none", "-", "--", "\u2013", "\u2014", "."}

_SPACES = " \u00a0\u202f\u2009"
_CURRENCY = "[$€£¥₹]"


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    mark = f"[{thousands}'’{_SPACES}]"
    grouped = rf"[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:{mark}\d\d)+{mark}\d{{3}}"
    return re.compile(
        rf"(?P<open>\()?(?P<sign>[-+−])?(?:{_CURRENCY}[{_SPACES}]?(?P<inner_sign>-)?)?"
        rf"(?=[{decimal}]?\d)(?P<whole>{grouped}|\d*)(?:[{decimal}](?P<fraction>\d*))?"
        rf"(?P<exponent>[eE][-+]?\d+)?(?:[{_SPACES}]?(?:(?P<percent>%)|{_CURRENCY}))?"
        r"(?(open)\)|(?P<last_sign>-)?)",
        re.ASCII,
    )


_PATTERNS = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}


def read_number(text: str, decimal: DecimalMark) -> float | None:
    """NaN for a gap, and None for what is not a number."""
    if (found := _PATTERNS[decimal].fullmatch(text)) is None:
        return math.nan if text.lower() in GAPS else None
    whole = re.sub(r"\D", "", found["whole"])
    value = float(f"{whole or 0}.{found['fraction'] or 0}{found['exponent'] or ''}")
    if found["percent"]:
        value /= 100
    signs = (found[name] for name in ("open", "sign", "inner_sign", "last_sign"))
    if any(sign not in (None, "+") for sign in signs):
        value = -value
    return value if abs(value) <= LARGEST else None


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text.strip()) for pattern in _PATTERNS.values())


def decimal_evidence(
    texts: Iterable[str], number_in: Callable[[str], str] = str
) -> tuple[DecimalMark | None, str | None]:
    """The mark that most texts need, if any does; and a text that reads both ways, like 1,234.

    `number_in` takes the number out of a text that holds more, such as a unit.
    """
    votes: Counter[DecimalMark] = Counter()
    ambiguous = None
    for text in islice((text for text in texts if "." in text or "," in text), 20_000):
        point, comma = (pattern.fullmatch(number_in(text)) for pattern in _PATTERNS.values())
        if point and comma:
            ambiguous = ambiguous or text
        elif point or comma:
            votes["point" if point else "comma"] += 1
            if votes.total() == 25:
                break
    return (votes.most_common(1)[0][0] if votes else None), ambiguous
