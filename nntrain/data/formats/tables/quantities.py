"""Numbers with something written around them: $3.5M, 120 kg, 100+ or 2h 50m."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from nntrain.data.formats.tables.numbers import DecimalMark, is_number, read_number

MULTIPLIERS = {
    **dict.fromkeys(("k", "thousand", "tsd"), 10**3),
    **dict.fromkeys(("lakh", "lakhs", "lac", "lacs"), 10**5),
    **dict.fromkeys(("m", "mm", "mn", "mil", "mio", "million", "millions"), 10**6),
    **dict.fromkeys(("cr", "crore", "crores"), 10**7),
    **dict.fromkeys(("b", "bn", "mrd", "billion", "billions"), 10**9),
    **dict.fromkeys(("t", "tn", "trillion"), 10**12),
}
_MOST_UNITS = 12
_UNIT_LETTERS = set("bdghklmstvwy")
_ALSO_UNITS = {"m", "mm", "mil", "b", "B", "t", "T", "cr"}

_CURRENCY_CODES = "USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|BRL|MXN|RUB|KRW|SEK|NOK|DKK|PLN|ZAR|AED|Rs"
_CURRENCY = re.compile(rf"[A-Z]{{0,2}}[$€£¥₹₩₽]|(?<![A-Za-z])(?:{_CURRENCY_CODES})(?![A-Za-z])\.?")
_SAME_CURRENCY = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "INR": "₹", "Rs": "₹"}
_QUANTITY = re.compile(
    r"(?:[<>≤≥~≈]=?\s?)?(?P<open>\()?(?P<sign>[-+−])?\s?"
    r"(?P<digits>[.,]?\d(?:[\d.,'’\s]*\d)?(?:[eE][-+]?\d+)?%?)\+?(?P<space>\s*)"
    r"(?P<suffix>(?:[^\W\d_]|[°/\"'‰²³.]){1,12}(?: ?(?:[^\W\d_]|[/²³.]){1,8})?(?:(?<=m)[23])?)?"
    r"\+?(?(open)\))"
)

_MINUTE, _HOUR, _DAY = 60.0, 3600.0, 86_400.0
SECONDS_IN = {
    **{"ns": 1e-9, "us": 1e-6, "μs": 1e-6, "ms": 1e-3, "millisecond": 1e-3},
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("m", "min", "minute"), _MINUTE),
    **dict.fromkeys(("h", "hr", "hour"), _HOUR),
    **dict.fromkeys(("d", "day"), _DAY),
    **dict.fromkeys(("w", "wk", "week"), 7 * _DAY),
    **dict.fromkeys(("mo", "mon", "mth", "month"), 365.25 / 12 * _DAY),
    **dict.fromkeys(("y", "yr", "year"), 365.25 * _DAY),
}
_PART = re.compile(r"(\d[\d.,]*)\s?([^\W\d_]+)\.?(?:,? and |[, ]*)")
_CLOCK = re.compile(r"\+?(?:(\d+):(?=\d\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)")
_ISO_DURATION = re.compile(r"P((?:[\d.]+[WD])*)(?:T((?:[\d.]+[HMS])+))?")


class Quantity(NamedTuple):
    number: str
    """As `read_number` takes it. A bound, as in 100+ or <5, is read as its number."""
    factor: int
    unit: str


def split_quantity(text: str, multiplies: Callable[[str], bool] | None = None) -> Quantity | None:
    """`multiplies` judges a suffix such as "m" that stands alone. Beside a currency, all do."""
    if len(text) > 60:
        return None
    currency = currency_in(text)
    if (found := _QUANTITY.fullmatch(_CURRENCY.sub("", text, 1).strip())) is None:
        return None
    negative = found["open"] or found["sign"] not in (None, "+")
    if not is_number(number := ("-" if negative else "") + found["digits"]):
        return None
    suffix, factor = found["suffix"] or "", 1
    first = re.split("[ /]", suffix)[0]
    word = first.lower().removesuffix(".")
    if word in MULTIPLIERS and not (word == "cr" and currency not in ("", "₹")):  # It is credit.
        before_a_unit = suffix[len(first) :].startswith(" ") and is_clear_multiplier(first)
        if (
            currency
            or before_a_unit
            or (first == suffix and multiplies and multiplies(found["space"] + first))
        ):
            suffix, factor = suffix[len(first) :].strip(), MULTIPLIERS[word]
    return Quantity(number, factor, currency + unit_key(suffix))


def read_quantity(quantity: Quantity, decimal: DecimalMark) -> float | None:
    value = read_number(quantity.number, decimal)
    if value is None or quantity.factor == 1:
        return value
    return float(f"{value * quantity.factor:.15g}")  # So that 4.1M is exactly 4,100,000.


def currency_in(text: str) -> str:
    found = _CURRENCY.search(text)
    sign = found[0].removesuffix(".") if found else ""
    return _SAME_CURRENCY.get(sign, sign)


def are_units(units: Collection[str]) -> bool:
    """Unlike the suffixes of codes and addresses, as in 320d and 530i, or 12 Oak Ave."""
    if len(units) < 2:
        return True
    letters = {unit for unit in units if len(unit) == 1 and unit.isalpha()}
    streets = [unit for unit in units if re.search(r"..(st|ave|rd|road|street|lane|dr)$", unit)]
    return len(units) <= _MOST_UNITS and letters <= _UNIT_LETTERS and len(streets) < 2


def is_clear_multiplier(suffix: str) -> bool:
    """Unlike "m", which may be metres, or " K" with its space, which may be kelvin."""
    word = suffix.strip()
    is_unit = word in _ALSO_UNITS or (word == "K" and suffix != word)
    return word.lower().removesuffix(".") in MULTIPLIERS and not is_unit


def unit_key(unit: str) -> str:
    """Units that differ only in case, dots or a plural are one, but mW is not MW."""
    if re.fullmatch("[mM][A-Z]", unit) and unit != "ML":
        return unit[0] + unit[1].upper()
    key = unit.casefold().replace(".", "").replace(" ", "").replace("²", "2").replace("³", "3")
    return key[:-1] if len(key) > 2 and key.endswith("s") and key[-2] != "/" else key


def read_duration(text: str, decimal: DecimalMark = "point", months: bool = False) -> float | None:
    """The seconds in "2h 50m", "PT2H50M", "1 day, 2:50:00" or "32:15", which is mm:ss.

    `months` says that "m" stands for months, as it does beside years.
    """
    if len(text) > 60:
        return None
    rest = text.lstrip("<>≤≥~≈= ").replace("+ ", " ")
    sign, rest = (-1, rest[1:]) if rest.startswith("-") else (1, rest)
    if iso := _ISO_DURATION.fullmatch(rest):
        rest, decimal = iso[1] + (iso[2] or ""), "point"
    seconds, position = 0.0, 0
    while part := _PART.match(rest, position):
        unit = unit_key(part[2].lower())
        count = read_number(part[1], decimal)
        length = SECONDS_IN.get("month" if months and unit == "m" else unit)
        if count is None or length is None:
            return None
        seconds, position = seconds + count * length, part.end()
    if position == len(rest):
        return sign * seconds if position else None
    if (clock := _CLOCK.fullmatch(rest, position)) is None:
        return None
    hours, minutes, last = (float((part or "0").replace(",", ".")) for part in clock.groups())
    on_clock = hours * _HOUR + minutes * _MINUTE + last
    # Python and pandas write a second before zero as "-1 days +23:59:59".
    return sign * seconds + on_clock if position else sign * on_clock
