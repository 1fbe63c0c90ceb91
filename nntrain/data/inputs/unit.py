"""The units of a column of numbers, where they differ from row to row."""

from collections.abc import Container
from typing import TYPE_CHECKING, Literal

from nntrain.data.inputs.category import CategoryColumn
from nntrain.data.inputs.number import NumberColumn

if TYPE_CHECKING:
    from nntrain.data.formats.tables.cells import CellReader
    from nntrain.data.formats.tables.table import Table


class UnitColumn(CategoryColumn):
    """A category that is read from the cells of `numbers`, and is an input beside it."""

    kind: Literal["unit"] = "unit"  # type: ignore[assignment]
    numbers: NumberColumn

    @staticmethod
    def of(numbers: NumberColumn, taken: Container[str]) -> UnitColumn:
        codes = {unit: code for code, unit in enumerate(numbers.units)}
        name = f"{numbers.name} (unit)"
        while name in taken:
            name += "_"
        return UnitColumn(name=name, numbers=numbers, codes=codes)

    @property
    def source(self) -> str:
        return self.numbers.name

    def reader(self, table: Table, index: int, training: bool = False) -> CellReader:
        from nntrain.data.formats.tables.cells import MappingReader

        return MappingReader(table, index, self.name, self._code)

    def _code(self, text: str) -> float:
        quantity = self.numbers.split(text)
        return -1 if quantity is None else self.codes.get(quantity.unit, -1)
