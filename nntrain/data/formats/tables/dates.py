"""The spellings of dates and times. All become seconds since 1970, in UTC where a zone is given."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime

from nntrain.data.formats.tables.numbers import GAPS

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {"sept": 9} | {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for spelling in (name, name[:3])
}
_TIME = re.compile(
    r"(?:^|[t ,]+| at )(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r"\s?(?P<half>[ap])?(?(half)\.?m\.?)\s?(?:z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?$"
)
_BASIC_ISO = re.compile(r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<year>\d{4}|\d\d)"
_NAME = r"(?P<month>[a-z]{3,9})\.?"
_OPEN_ORDER = re.compile(rf"(?P<day>\d\d?)([-/])(?P<month>\d\d?)\2{_YEAR}")
_FORMS = [
    re.compile(form)
    for form in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        rf"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?{_YEAR}",  # With dots, the day is always first.
        rf"{_DAY}[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
        rf"{_NAME}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"(?P<year>\d{{4}})[-/ ]{_NAME}[-/ ]{_DAY}",
        r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)",
        rf"{_NAME},?[-/ ](?P<year>\d{{4}})",
    )
]


def read_date(text: str, day_first: bool, last_year: int = 2068) -> float | None:
    """NaN for a gap, and None for what is not a date. A time alone falls on 1970-01-01.

    A year of two digits is one of the hundred up to `last_year`.
    """
    text = text.lower()
    if text in GAPS:
        return math.nan
    if len(text) > 60:
        return None
    seconds = 0.0
    if time := _TIME.search(text):
        hour = int(time["hour"])
        if hour > (12 if time["half"] else 24):
            return None
        if time["half"]:
            hour = hour % 12 + 12 * (time["half"] == "p")
        seconds = hour * 3600 + int(time["minute"]) * 60
        seconds += float((time["second"] or "0").replace(",", "."))
        if time["sign"]:
            zone = int(time["zone_hour"]) * 3600 + int(time["zone_minute"] or 0) * 60
            seconds -= zone if time["sign"] == "+" else -zone
        if not (text := text[: time.start()]):
            return seconds
    midnight = _read_day(_WEEKDAY.sub("", text), day_first, last_year)
    return None if midnight is None else midnight + seconds


def with_separators(text: str) -> str:
    """20141013T093000 as 2014-10-13T09:30:00. Any other text stays as it is."""
    return _BASIC_ISO.sub(r"\1-\2-\3T\4:\5:\6", text)


def is_date(text: str) -> bool:
    orders = (True, False) if "/" in text or "-" in text else (True,)
    return any(read_date(text, day_first) is not None for day_first in orders)


def order_evidence(texts: Iterable[str]) -> tuple[bool | None, str | None]:
    """Whether the day comes first, if a text settles it; and a text that reads both ways."""
    ambiguous = None
    for text in texts:
        if found := _OPEN_ORDER.match(_WEEKDAY.sub("", text.lower())):
            first, second = int(found["day"]), int(found["month"])
            if (first > 12) != (second > 12):
                return first > 12, ambiguous
            if first != second and first <= 12:
                ambiguous = ambiguous or text
    return None, ambiguous


def short_year(text: str) -> int | None:
    """The year of a date that gives only two digits of it."""
    found = _match_day(_WEEKDAY.sub("", _TIME.sub("", text.lower()[:60])))
    return int(found["year"]) if found and len(found["year"]) == 2 else None


def _match_day(text: str) -> re.Match[str] | None:
    return next(filter(None, (form.fullmatch(text) for form in (*_FORMS, _OPEN_ORDER))), None)


def _read_day(text: str, day_first: bool, last_year: int) -> float | None:
    if (found := _match_day(text)) is None:
        return None
    day, month, year = found.groupdict().get("day", "1"), found["month"], int(found["year"])
    if found.re is _OPEN_ORDER and not day_first:
        day, month = month, day
    if len(found["year"]) == 2:
        year = last_year - (last_year - year) % 100
    try:
        return datetime(year, _MONTHS.get(month) or int(month), int(day), tzinfo=UTC).timestamp()
    except ValueError:
        return None
