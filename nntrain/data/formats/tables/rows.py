"""Reading chunks of cells into rows of numbers."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from nntrain.core.errors import InputError, Problems
from nntrain.core.machine import available_cores
from nntrain.core.types import Array
from nntrain.data.formats.tables.cells import CellReader
from nntrain.data.formats.tables.table import Chunk
from nntrain.engine.team import Team

_CELLS_PER_THREAD = 100_000


def read_rows(
    chunks: Iterable[Chunk], readers: Sequence[CellReader]
) -> Iterator[tuple[Array, Chunk]]:
    """Each chunk as a (rows, readers) array, beside its cells.

    After a refused cell, the other columns are read to the end, so that all are reported at once.
    """
    first_row, problems = 0, Problems()
    for chunk in chunks:
        values, errors = _read_chunk(chunk, readers, first_row)
        for position in sorted(errors):
            problems.add(errors[position])
        readers = [reader for position, reader in enumerate(readers) if position not in errors]
        if not problems.found:
            yield values, chunk
        first_row += len(chunk[0])
    problems.raise_any()


def _read_chunk(
    chunk: Chunk, readers: Sequence[CellReader], first_row: int
) -> tuple[Array, dict[int, InputError]]:
    rows = first_row + np.arange(len(chunk[0]))
    columns, errors = np.empty((len(readers), len(rows))), {}

    def read(_: int, share: slice) -> None:
        for position, reader in list(enumerate(readers))[share]:
            try:
                columns[position] = reader.read(chunk[reader.index], rows)
            except InputError as error:
                errors[position] = error
                if len(errors) >= Problems.LIMIT:
                    return

    Team(min(available_cores(), 1 + columns.size // _CELLS_PER_THREAD)).split(len(readers), read)
    return columns.T, errors
