"""One class for each kind of input. `Input` lists what each of them provides."""

from typing import Annotated

from pydantic import Field

from nntrain.data.inputs.array import ArrayInput
from nntrain.data.inputs.base import Input
from nntrain.data.inputs.category import CategoryColumn
from nntrain.data.inputs.column import Column, InputColumn, UnusedColumn, ValueColumn
from nntrain.data.inputs.content import ContentColumn
from nntrain.data.inputs.date import DateColumn
from nntrain.data.inputs.image import ImageColumn, ImageInput
from nntrain.data.inputs.number import NumberColumn
from nntrain.data.inputs.tags import TagsColumn
from nntrain.data.inputs.text import TextColumn
from nntrain.data.inputs.unit import UnitColumn

COLUMNS: dict[str, type[Column]] = {
    "number": NumberColumn,
    "category": CategoryColumn,
    "date": DateColumn,
    "text": TextColumn,
    "tags": TagsColumn,
    "image": ImageColumn,
    "unused": UnusedColumn,
}
"""The kinds of column, by their names in `data.columns`."""

SavedColumn = Annotated[
    NumberColumn
    | CategoryColumn
    | DateColumn
    | UnitColumn
    | TextColumn
    | TagsColumn
    | ImageColumn
    | UnusedColumn,
    Field(discriminator="kind"),
]

__all__ = [
    "COLUMNS",
    "ArrayInput",
    "CategoryColumn",
    "Column",
    "ContentColumn",
    "DateColumn",
    "ImageColumn",
    "ImageInput",
    "Input",
    "InputColumn",
    "NumberColumn",
    "SavedColumn",
    "TagsColumn",
    "TextColumn",
    "UnitColumn",
    "UnusedColumn",
    "ValueColumn",
]
