"""A column of dates or times."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from nntrain.core.types import Array
from nntrain.data.formats.tables.dates import order_evidence, read_date
from nntrain.data.inputs.column import AmbiguousError, ContinuousColumn, Evidence, choose_format

if TYPE_CHECKING:
    from nntrain.data.formats.tables.table import Cells, Table

_DAY = 86_400.0
_CYCLES = (_DAY, 7 * _DAY, 365.2425 * _DAY)


class DateColumn(ContinuousColumn):
    """It is read as seconds since 1970, and encoded with its place in the day, week and year."""

    kind: Literal["date"] = "date"
    marks = (b"/", b"-")

    def parse(self, text: str) -> float | None:
        return read_date(text, bool(self.day_first))

    def parse_all(self, cells: "Cells") -> Array | None:
        from nntrain.data.formats.tables.cells import plain_dates

        return plain_dates(cells)

    def weigh(self, texts: Iterable[str]) -> Evidence:
        return Evidence(*order_evidence(texts))

    def with_format(
        self, table: "Table", evidence: Evidence, neighbours: Any, same_dialect: bool
    ) -> Self:
        day_first = choose_format(
            table.reading.day_first, evidence.choice, self.day_first, neighbours, same_dialect
        )
        if day_first is None and evidence.ambiguous:
            raise AmbiguousError("day or month comes first. Set data.day_first to true or false.")
        return self.model_copy(update={"day_first": day_first})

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
