"""A column of numbers."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from nntrain.core.types import Array
from nntrain.core.wording import quoted
from nntrain.data.encoding.columns import Lookup, codes_in
from nntrain.data.encoding.target_means import exact_values_matter
from nntrain.data.formats.tables.numbers import decimal_evidence, read_number
from nntrain.data.inputs.column import AmbiguousError, ContinuousColumn, Evidence, choose_format
from nntrain.data.options import DataOptions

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

    def parse(self, text: str) -> float | None:
        return read_number(text, self.decimal or "point")

    def parse_all(self, cells: "Cells") -> Array | None:
        from nntrain.data.formats.tables.cells import plain_numbers

        return plain_numbers(cells, self.decimal)

    def objection(self, text: str) -> str:
        if read_number(text, "point" if self.decimal == "comma" else "comma") is None:
            return super().objection(text)
        return (
            f"uses a decimal {self.decimal or 'point'}, but this cell is {quoted(text)}. "
            "Spell its numbers one way, or set data.decimal."
        )

    def weigh(self, texts: Iterable[str]) -> Evidence:
        return Evidence(*decimal_evidence(texts))

    def with_format(
        self, table: "Table", evidence: Evidence, neighbours: Any, same_dialect: bool
    ) -> Self:
        own, ambiguous = evidence
        has_point = ambiguous is not None and "." in ambiguous
        if own is None and has_point and table.spells_numbers:
            own = "point"  # The file stores it as a number, and nntrain wrote the point.
        # 1.234 does not mean the same between commas as between semicolons.
        saved = self.decimal if same_dialect else None
        decimal = choose_format(table.reading.decimal, own, saved, neighbours, same_dialect)
        if decimal is None and ambiguous:
            if not has_point or table.delimiter == ";":
                raise AmbiguousError(
                    "that mark is for decimals or thousands. Set data.decimal to point or comma."
                )
            decimal = "point"
        return self.model_copy(update={"decimal": decimal})

    def why_too_varied(self, values: Array, cells: "Cells", table_rows: int) -> str | None:
        levels = np.unique(values)
        if len(levels) < len(values) or not np.all(levels == levels.round()):
            return None
        counts_rows = levels[-1] - levels[0] < 2 * table_rows  # Measurements would repeat.
        return "an id" if counts_rows or _ID_NAME.search(self.name) else None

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
