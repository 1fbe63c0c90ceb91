"""What all kinds of column share. Arrow is slow to import, so it is imported only to read cells."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from nntrain.core.options import Options
from nntrain.core.types import Array
from nntrain.core.wording import quoted
from nntrain.data.encoding.lookups import Lookup
from nntrain.data.formats.tables.numbers import DecimalMark, read_number
from nntrain.data.inputs.base import Input
from nntrain.data.options import DataOptions, Reading
from nntrain.layers.base import Graph

if TYPE_CHECKING:
    from nntrain.data.formats.tables.cells import CellReader
    from nntrain.data.formats.tables.table import Cells, Table

_FEWEST_ROWS_TO_JUDGE = 20
AN_ID, ID_OR_NAME = "an id", "an id or a name"
FREE_TEXT, NOT_READABLE = "free text", "not text or numbers"
LOST_IMAGES = "images that are not beside the table"


class Evidence(NamedTuple):
    """What a column's cells show about their format, such as their decimal mark."""

    choice: Any = None
    """The format, if the cells settle it."""
    ambiguous: str | None = None
    """A cell that can be read in more than one way."""
    numbering: Any = None
    """How dates are numbered, if they are."""
    doubtful: bool = False
    """Whether the cells speak against the reading that is usually assumed."""


class Column(Options):
    """A column of the training table."""

    numeric: ClassVar[bool] = False
    """Whether the cells are plain numbers, which can be added up or given as an array."""
    can_be_target: ClassVar[bool] = False

    name: str
    kind: str
    note: str = ""
    """Why the column is unused, or what is worth knowing about it."""
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    codes: dict[str, int] = {}  # noqa: RUF012
    """A category's code for each spelling that was seen."""

    @property
    def source(self) -> str:
        """The name of the table's column that it is read from."""
        return self.name

    @property
    def is_derived(self) -> bool:
        """Whether it is a further input from another column's cells."""
        return self.source != self.name

    def fitted(self, cells: Cells, reading: Reading) -> Self:
        """This column with what a sample of its training cells says of how to read them."""
        return self

    @property
    def is_too_varied(self) -> bool:
        """Whether it was left out although it has values, which the user may have meant to use."""
        return self.kind == "unused" and self.note in (
            FREE_TEXT,
            ID_OR_NAME,
            NOT_READABLE,
            LOST_IMAGES,
        )

    def format_evidence(self, cells: Cells) -> Evidence:
        return Evidence()

    def with_format(
        self, table: Table, evidence: Evidence, neighbours: Any, same_dialect: bool
    ) -> Self:
        """This column with its format in `table`. Raises `AmbiguousError` if nothing settles it.

        `neighbours` is the format on which the table's other columns of this kind agree, if any.
        `same_dialect` says that the table has the delimiter of the one that was trained on.
        """
        return self


class AmbiguousError(Exception):
    """A format is ambiguous. The message says what is unknown, and which setting settles it."""


class UnusedColumn(Column):
    kind: Literal["unused"] = "unused"


class InputColumn(Column):
    """A column that the model learns from. `Dataset.x` holds one float64 for each of its cells."""

    continuous: ClassVar[bool]
    """Whether values that lie close together mean similar things."""
    training_range: tuple[float, float] | None = None
    """The lowest and highest value in training, if the column is continuous."""

    @abstractmethod
    def reader(self, table: Table, index: int, training: bool = False) -> CellReader:
        """A reader for the table's column `index`. In training, it may learn new values."""

    def why_unusable(self, values: Array, cells: Cells, table_rows: int) -> str | None:
        """A reason to leave the column out, judged from a sample of its cells and their values."""
        from nntrain.data.formats.tables.table import distinct

        levels = np.unique(values)
        if len(levels) == 1:
            return "empty" if np.isnan(levels[0]) or distinct(cells)[0] == [""] else "constant"
        if len(values) < _FEWEST_ROWS_TO_JUDGE:
            return None
        return self.why_too_varied(values, cells, table_rows)

    def why_too_varied(self, values: Array, cells: Cells, table_rows: int) -> str | None:
        """What the column is, if its values identify rows and do not describe them."""
        return None

    def spell(self, value: Array) -> str | None:
        return None


class ValueColumn(InputColumn, Input):
    """A column whose number in `Dataset.x` says all that there is to know of a cell."""

    def periods(self, values: Array) -> list[float]:
        return []

    def may_look_up(self, options: DataOptions) -> bool:
        return False

    def lookup(
        self, values: Array, folds: Array, targets: Array, options: DataOptions
    ) -> Lookup | None:
        return None


class ContinuousColumn(ValueColumn):
    """A column whose cells are parsed as quantities, with NaN for a missing value."""

    continuous = True
    marks: ClassVar[tuple[bytes, ...]]
    """Cells that hold none of these characters read the same in every format."""
    duration: float | None = None
    """If the values are lengths of time: the seconds in one unit of them."""

    @abstractmethod
    def parse(self, text: str) -> float | None:
        """The cell's value, or None if it is not of this kind."""

    @abstractmethod
    def parse_all(self, cells: Cells) -> Array | None:
        """The fast path, for cells that Arrow can convert. None leaves them to `parse`."""

    @abstractmethod
    def weigh(self, texts: Iterable[str]) -> Evidence:
        """What these cells show about the column's format."""

    def objection(self, text: str) -> str:
        """Why `parse` refused the cell, and what to do about it."""
        return (
            f"holds {self.kind}s, but this cell is {quoted(text)}. Correct it, list it in "
            "data.missing to read it as a gap, or make the column a category in data.columns."
        )

    def reader(self, table: Table, index: int, training: bool = False) -> CellReader:
        from nntrain.data.formats.tables.cells import ParsingReader

        return ParsingReader(table, index, self)

    def format_evidence(self, cells: Cells) -> Evidence:
        from nntrain.data.formats.tables.table import distinct, holds, is_text

        if not is_text(cells) or not any(holds(cells, mark) for mark in self.marks):
            return Evidence()
        evidence = self.weigh(distinct(cells[:200])[0])  # The first rows usually settle it.
        return self.weigh(distinct(cells)[0]) if evidence.choice is None else evidence

    def periods(self, values: Array) -> list[float]:
        return [0.0]

    def export(self, name: str, missing: Sequence[str], onnx: Graph) -> str:
        values = onnx.input(name, np.float64)
        for gap in (read_number(text, "point") for text in missing):
            if gap is not None:
                values = onnx.Where(onnx.Equal(values, np.float64(gap)), np.float64(np.nan), values)
        return onnx.Unsqueeze(values, [1])

    def draw(self, values: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        return values.copy(), values


def choose_format(given: Any, own: Any, saved: Any, neighbours: Any, same_dialect: bool) -> Any:
    """A setting wins, and then the column's own cells. Returns None if there is no evidence."""
    fallbacks = (saved, neighbours) if same_dialect else (neighbours, saved)
    return next((choice for choice in (given, own, *fallbacks) if choice is not None), None)
