"""A column of numbers."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from nntrain.core.types import Array
from nntrain.core.wording import listed, quoted
from nntrain.data.encoding.lookups import Lookup, codes_in
from nntrain.data.encoding.target_means import exact_values_matter
from nntrain.data.formats.tables.notation import notation_of
from nntrain.data.formats.tables.numbers import decimal_evidence, is_number, read_number
from nntrain.data.formats.tables.quantities import (
    Quantity,
    currency_in,
    is_clear_multiplier,
    read_duration,
    read_quantity,
    split_quantity,
)
from nntrain.data.inputs.column import (
    AN_ID,
    AmbiguousError,
    ContinuousColumn,
    Evidence,
    choose_format,
)
from nntrain.data.options import DataOptions, Reading
from nntrain.tasks.labels import flag_key

if TYPE_CHECKING:
    from nntrain.data.formats.tables.table import Cells, Table

_MOST_LEVELS = 4096
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|uuid|no|nr|number))\W*$|[a-z](Id|ID)$")


class NumberColumn(ContinuousColumn):
    """It is scaled or binned. If its exact values matter, it may also get target means."""

    kind: Literal["number"] = "number"
    numeric = True
    can_be_target = True
    marks = (b".", b",")
    units: tuple[str, ...] = ()
    """The units that training saw. If there are several, a `UnitColumn` gives each row's."""
    abbreviated: bool = False
    """Whether suffixes such as "m" and "b" multiply here, although they could be units."""
    months: bool = False
    """Whether "m" in a duration stands for months, and not for minutes."""
    needs_unit: bool = False
    """Whether a bare number would be ambiguous, as 45 is beside "2h 50m"."""
    flag: bool = False
    """Whether training saw only 0 and 1, for which later files may write no and yes."""

    def fitted(self, cells: Cells, reading: Reading) -> Self:
        import pyarrow as pa

        from nntrain.data.formats.tables.cells import plain_numbers, sampled_texts

        if pa.types.is_duration(cells.type):
            return self.model_copy(update={"duration": 1.0})
        if (values := plain_numbers(cells, None)) is not None:
            is_flag = bool(np.all((values == 0) | (values == 1) | np.isnan(values)))
            return self.model_copy(update={"flag": True}) if is_flag else self
        return self.model_copy(
            update=notation_of(list(sampled_texts(cells, reading, 20_000)))._asdict()
        )

    def split(self, text: str) -> Quantity | None:
        return split_quantity(text, self._multiplies)

    def _multiplies(self, suffix: str) -> bool:
        """Whether a suffix that stands alone multiplies. Among degrees, "K" does not."""
        is_amount = all(unit == currency_in(unit) for unit in self.units)
        return self.abbreviated or (is_amount and is_clear_multiplier(suffix))

    def parse(self, text: str) -> float | None:
        decimal = self.decimal or "point"
        value = read_number(text, decimal)
        if value is not None and (
            value != value or value == 0 or not (self.units or self.needs_unit)
        ):
            return value
        if self.duration and (seconds := read_duration(text, decimal, self.months)) is not None:
            return float(f"{seconds / self.duration:.15g}")
        if self.flag and (key := flag_key(text)) in ("0", "1"):
            return float(key)
        if value is not None:
            return value if self._takes(currency_in(text)) else None
        quantity = self.split(text)
        return read_quantity(quantity, decimal) if quantity and self._takes(quantity.unit) else None

    def parse_all(self, cells: Cells) -> Array | None:
        from nntrain.data.formats.tables.cells import plain_numbers

        return plain_numbers(cells, self.decimal) if self._takes("") else None

    def _takes(self, unit: str) -> bool:
        """A bare number has the column's unit, if there is just one."""
        if not unit:
            return not self.needs_unit and (len(self.units) < 2 or "" in self.units)
        return unit in self.units or (not self.units and unit == currency_in(unit))

    def objection(self, text: str) -> str:
        if (quantity := self.split(text)) is not None and not self._takes(quantity.unit):
            known = "holds durations" if self.duration else "has no unit"
            known = f"is in {listed(self.units)}" if self.units else known
            found = f"is in {quoted(quantity.unit)}" if quantity.unit else "has none"
            return f"{known}, but {quoted(text)} {found}. Convert the cell to the column's units."
        text = text if quantity is None else quantity.number
        if read_number(text, "point" if self.decimal == "comma" else "comma") is None:
            return super().objection(text)
        return (
            f"uses a decimal {self.decimal or 'point'}, but this cell is {quoted(text)}. "
            "Spell its numbers one way, or set data.decimal."
        )

    def weigh(self, texts: Iterable[str]) -> Evidence:
        def number_in(text: str) -> str:
            quantity = None if is_number(text) else self.split(text)
            return text if quantity is None else quantity.number

        texts = list(texts)
        choice, ambiguous = decimal_evidence(texts, number_in)
        # Beside 447, a 3.362 that has just three decimals, like all the others, may be thousands.
        numbers = [re.sub(r"[^\d.]", "", number_in(text)) for text in texts[:500] if choice is None]
        dotted = sum("." in number for number in numbers)
        doubtful = dotted >= 5 and any(len(number) == 3 and "." not in number for number in numbers)
        return Evidence(choice, ambiguous, doubtful=doubtful)

    def with_format(
        self, table: Table, evidence: Evidence, neighbours: Any, same_dialect: bool
    ) -> Self:
        own, ambiguous = evidence.choice, evidence.ambiguous
        has_point = ambiguous is not None and "." in ambiguous
        if own is None and has_point and table.spells_numbers:
            own = "point"  # The file stores it as a number, and nntrain wrote the point.
        # 1.234 does not mean the same between commas as between semicolons.
        saved = self.decimal if same_dialect else None
        decimal = choose_format(table.reading.decimal, own, saved, neighbours, same_dialect)
        if decimal is None and ambiguous:
            doubtful = evidence.doubtful and not table.reading.legacy
            if not has_point or table.delimiter == ";" or doubtful:
                raise AmbiguousError(
                    "that mark is for decimals or thousands. Set data.decimal to point or comma."
                )
            decimal = "point"
        return self.model_copy(update={"decimal": decimal})

    def why_too_varied(self, values: Array, cells: Cells, table_rows: int) -> str | None:
        levels = np.unique(values)
        if (
            self.units
            or self.duration
            or len(levels) < len(values)
            or not np.all(levels == levels.round())
        ):
            return None
        counts_rows = levels[-1] - levels[0] < 2 * table_rows  # Measurements would repeat.
        return AN_ID if counts_rows or _ID_NAME.search(self.name) else None

    def may_look_up(self, options: DataOptions) -> bool:
        return options.number_means

    def lookup(
        self, values: Array, folds: Array, targets: Array, options: DataOptions
    ) -> Lookup | None:
        values = values.astype(np.float32)
        levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if len(levels) <= options.bins + 1 or counts.max() == 1:
            return None  # The bins tell its values apart already, or no value repeats.
        levels = levels[np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])]
        codes = codes_in(levels, values)
        if not exact_values_matter(codes, folds, targets, options.bins):
            return None
        return Lookup(levels, codes, np.full(len(levels), -1), has_means=True)

    def spell(self, value: Array) -> str:
        return "" if np.isnan(value) else f"{value:.10g}"
