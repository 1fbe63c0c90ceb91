"""What columns of texts, tags and images share: a cell holds more than a number can."""

import hashlib
from collections import Counter
from typing import TYPE_CHECKING, Self

import numpy as np

from nntrain.core.types import Array
from nntrain.data.inputs.column import InputColumn
from nntrain.tasks.labels import label_key

if TYPE_CHECKING:
    from nntrain.data.formats.tables.cells import CellReader
    from nntrain.data.formats.tables.table import Cells, Table

_SHOWN = 300


class ContentColumn(InputColumn):
    """`Dataset.contents` holds its cells, from which `nntrain.features` makes the inputs.

    `Dataset.x` holds a hash of each, by which copies and changes are found.
    """

    continuous = False

    @classmethod
    def recognised(cls, name: str, counts: Counter[str], table: Table) -> Self | None:
        """A column of this kind, if that is what these filled cells look like."""
        return None

    def content(self, text: str, table: Table) -> str:
        """What is kept of a filled cell."""
        return text

    def identity(self, content: str) -> bytes:
        """What copies of a cell have in common. A ValueError says what is wrong with it."""
        return " ".join(content.casefold().split()).encode()

    def spell_content(self, content: str) -> str:
        """For a report."""
        return content if len(content) <= _SHOWN else f"{content[:_SHOWN]}..."

    def contents(self, table: Table, cells: Cells) -> Array:
        """A gap is an empty string."""
        from nntrain.data.formats.tables.table import distinct

        texts, index = distinct(cells)
        return np.asarray(np.array([self._content(text, table) for text in texts], object)[index])

    def reader(self, table: Table, index: int, training: bool = False) -> CellReader:
        from nntrain.data.formats.tables.cells import MappingReader

        def number(text: str) -> float:
            if not (content := self._content(text, table)):
                return np.nan
            return int.from_bytes(hashlib.sha256(self.identity(content)).digest()[:6])

        return MappingReader(table, index, self.name, number)

    def _content(self, text: str, table: Table) -> str:
        gaps = table.reading.missing
        is_gap = not text or (gaps and label_key(text) in map(label_key, gaps))
        return "" if is_gap else self.content(text, table)
