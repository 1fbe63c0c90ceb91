"""One class for each kind of input. `Input` lists what each of them provides."""

from typing import Annotated

from pydantic import Field

from nntrain.data.inputs.array import ArrayInput
from nntrain.data.inputs.base import Input
from nntrain.data.inputs.category import CategoryColumn
from nntrain.data.inputs.column import Column, InputColumn, UnusedColumn
from nntrain.data.inputs.date import DateColumn
from nntrain.data.inputs.image import ImageInput
from nntrain.data.inputs.number import NumberColumn
from nntrain.data.inputs.unit import UnitColumn

COLUMNS: dict[str, type[Column]] = {
    "number": NumberColumn,
    "category": CategoryColumn,
    "date": DateColumn,
    "unused": UnusedColumn,
}
"""The kinds of column, by their names in `data.columns`."""

SavedColumn = Annotated[
    NumberColumn | CategoryColumn | DateColumn | UnitColumn | UnusedColumn,
    Field(discriminator="kind"),
]

__all__ = [
    "COLUMNS",
    "ArrayInput",
    "CategoryColumn",
    "Column",
    "DateColumn",
    "ImageInput",
    "Input",
    "InputColumn",
    "NumberColumn",
    "SavedColumn",
    "UnitColumn",
    "UnusedColumn",
]
