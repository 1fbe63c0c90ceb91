"""A column of dates or times."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from nntrain.core.notices import notices
from nntrain.core.types import Array
from nntrain.core.wording import quoted
from nntrain.data.formats.tables.dates import order_evidence, read_date, short_year, with_separators
from nntrain.data.formats.tables.numbered_dates import Numbering, as_seconds, numbering_of
from nntrain.data.inputs.column import AmbiguousError, ContinuousColumn, Evidence, choose_format
from nntrain.data.inputs.names import names_a_birth
from nntrain.data.options import Reading

if TYPE_CHECKING:
    from nntrain.data.formats.tables.table import Cells, Table

_DAY = 86_400.0
_LAST_BIRTH_YEAR, _LAST_YEAR = 2029, 2049
_LIKELY_DISTANCE = 30 * 365 * _DAY
_CYCLES = (_DAY, 7 * _DAY, 365.2425 * _DAY)


class DateColumn(ContinuousColumn):
    """It is read as seconds since 1970, and encoded with its place in the day, week and year."""

    kind: Literal["date"] = "date"
    marks = (b"/", b"-")
    last_year: int = 2068
    """A year of two digits is one of the hundred up to this."""
    numbering: Numbering | None = None
    """How a cell that is just a number is read."""

    def fitted(self, cells: Cells, reading: Reading) -> Self:
        from nntrain.data.formats.tables.cells import plain_dates, sampled_texts

        texts = sampled_texts(cells, reading) if plain_dates(cells) is None else ()
        years = sorted({year for text in texts if (year := short_year(text)) is not None})
        latest = _LAST_BIRTH_YEAR if names_a_birth(self.name) else _LAST_YEAR
        return self.model_copy(update={"last_year": _last_year(years, latest)})

    def parse(self, text: str) -> float | None:
        value = read_date(with_separators(text), bool(self.day_first), self.last_year)
        if value is None and self.numbering and (number := _number(text)) is not None:
            value = float(as_seconds(np.array([number]), self.numbering)[0])
            return None if np.isnan(value) else value
        return value

    def parse_all(self, cells: Cells) -> Array | None:
        from nntrain.data.formats.tables.cells import plain_dates, plain_numbers

        if self.numbering and (numbers := plain_numbers(cells, None)) is not None:
            seconds = as_seconds(numbers, self.numbering)
            return seconds if np.array_equal(np.isnan(seconds), np.isnan(numbers)) else None
        return plain_dates(cells)

    def format_evidence(self, cells: Cells) -> Evidence:
        from nntrain.data.formats.tables.cells import plain_dates, plain_numbers
        from nntrain.data.formats.tables.table import distinct

        if (numbers := plain_numbers(cells, None)) is not None:
            return Evidence(numbering=self._numbering_of(numbers))
        if plain_dates(cells) is not None:
            return Evidence()
        numbers = np.array([_number(text) for text in distinct(cells)[0]], float)
        # Among written dates, only a likely date may be a number: 0 or -1 is more likely a code.
        likely = numbers[numbers >= 1800]
        return super().format_evidence(cells)._replace(numbering=self._numbering_of(likely))

    def _numbering_of(self, numbers: Array) -> Numbering | None:
        """In a later file, numbers are dates only if that puts them near those of training."""
        if (extent := self.training_range) is None:
            return numbering_of(numbers)
        for numbering in filter(None, (self.numbering, numbering_of(numbers))):
            seconds = as_seconds(numbers, numbering)
            if np.any(np.abs(seconds - np.clip(seconds, *extent)) < _LIKELY_DISTANCE):
                return numbering
        return None

    def weigh(self, texts: Iterable[str]) -> Evidence:
        return Evidence(*order_evidence(texts))

    def with_format(
        self, table: Table, evidence: Evidence, neighbours: Any, same_dialect: bool
    ) -> Self:
        day_first = choose_format(
            table.reading.day_first, evidence.choice, self.day_first, neighbours, same_dialect
        )
        if day_first is None and evidence.ambiguous:
            raise AmbiguousError("day or month comes first. Set data.day_first to true or false.")
        if table.reading.day_first is None and self.day_first not in (None, day_first):
            now, then = ("day", "month") if day_first else ("month", "day")
            notices.warning(
                f"{table.label}: column {quoted(self.name)} is read with the {now} first, as this "
                f"file's dates show, but training had the {then} first. If that is wrong, correct "
                "them, or set data.day_first."
            )
        numbering = None if table.reading.legacy else evidence.numbering or self.numbering
        return self.model_copy(update={"day_first": day_first, "numbering": numbering})

    def periods(self, values: Array) -> list[float]:
        """A cycle is used if the dates vary within it, and span more than one of it."""
        seconds = values[~np.isnan(values)]
        span = np.ptp(seconds) if len(seconds) else 0
        return [0.0, *(cycle for cycle in _CYCLES if span > cycle and np.ptp(seconds % cycle) > 0)]

    def spell(self, value: Array) -> str:
        if np.isnan(value):
            return ""
        moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=float(value))
        return f"{moment:%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def _number(text: str) -> float | None:
    return float(text.replace(",", ".")) if re.fullmatch(r"-?[0-9]+([.,][0-9]+)?", text) else None


def _last_year(years: list[int], latest: int) -> int:
    """The end of the century in which to read two-digit `years`: `latest`, unless that would tear
    a run of years apart.
    """
    if len(years) < 2:
        return latest
    gaps = np.diff([*years, years[0] + 100])
    if gaps.max() < 5:
        return latest
    first, span = years[(int(gaps.argmax()) + 1) % len(years)], 100 - int(gaps.max())
    middle = latest - (latest - first - span // 2) % 100
    start = middle - span // 2
    return min(max(latest, start + span), start + 99)
