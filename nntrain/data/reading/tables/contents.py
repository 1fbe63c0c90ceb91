"""Collecting the cells of text, tags and image columns while a table is read."""

from collections.abc import Iterable

import numpy as np

from nntrain.core.types import Array
from nntrain.data.formats.tables.table import Chunk, Table
from nntrain.data.inputs import Column, ContentColumn


class Contents:
    def __init__(self, table: Table, columns: Iterable[tuple[int, Column | None]]) -> None:
        """`columns` holds each column's index in the table."""
        self.table = table
        self.columns = [(index, own) for index, own in columns if isinstance(own, ContentColumn)]
        self.parts: list[dict[str, Array]] = []

    def of(self, chunk: Chunk, rows: Array | slice = np.s_[:]) -> dict[str, Array]:
        """`Dataset.contents` for some rows of a chunk."""
        return {own.name: own.contents(self.table, chunk[i])[rows] for i, own in self.columns}

    def add(self, chunk: Chunk) -> None:
        self.parts.append(self.of(chunk))

    def take(self, rows: Array) -> dict[str, Array]:
        """The same for some rows of all the chunks that were added."""
        names = (column.name for _, column in self.columns)
        return {name: np.concatenate([part[name] for part in self.parts])[rows] for name in names}
