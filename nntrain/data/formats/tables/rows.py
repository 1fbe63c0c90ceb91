"""Reading chunks of cells into rows of numbers."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from nntrain.core.machine import available_cores
from nntrain.core.types import Array
from nntrain.data.formats.tables.cells import CellReader
from nntrain.data.formats.tables.table import Chunk
from nntrain.engine.team import Team

_CELLS_PER_THREAD = 100_000


def read_rows(
    chunks: Iterable[Chunk], readers: Sequence[CellReader]
) -> Iterator[tuple[Array, Chunk]]:
    """Each chunk as a (rows, readers) array, beside its cells."""
    first_row = 0
    for chunk in chunks:
        yield _read_chunk(chunk, readers, first_row), chunk
        first_row += len(chunk[0])


def _read_chunk(chunk: Chunk, readers: Sequence[CellReader], first_row: int) -> Array:
    rows = first_row + np.arange(len(chunk[0]))
    columns = np.empty((len(readers), len(rows)))

    def read(_: int, share: slice) -> None:
        for result, reader in zip(columns[share], readers[share], strict=True):
            result[:] = reader.read(chunk[reader.index], rows)

    Team(min(available_cores(), 1 + columns.size // _CELLS_PER_THREAD)).split(len(readers), read)
    return columns.T
