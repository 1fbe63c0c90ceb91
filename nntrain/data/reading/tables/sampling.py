"""Drawing a random sample of a table's rows in one pass, in bounded memory."""

from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from nntrain.core.errors import InputError
from nntrain.core.types import Array
from nntrain.data.formats.tables.cells import CellReader
from nntrain.data.formats.tables.table import Chunk, Table

_SAMPLE_ROWS = 50_000
_SAMPLE_CELLS = 5_000_000


@dataclass(frozen=True)
class Sample:
    cells: Chunk
    rows: Array
    """The sample's row numbers in the table."""
    table_rows: int

    def read(self, reader: CellReader) -> Array:
        return reader.read(self.cells[reader.index], self.rows)


def draw_sample(table: Table) -> Sample:
    """The rows come from all over the table, because a sorted table's first rows mislead."""
    limit = max(1000, min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(table.names)))
    names = [str(index) for index in range(len(table.names))]
    rng = np.random.default_rng(0)
    batches: list[pa.RecordBatch] = []
    rows, draws, cut, total = np.empty(0, int), np.empty(0), 1.0, 0
    chunks = table.chunks()
    head = list(islice(chunks, 2))
    if len(head) == 1 and len(head[0][0]) <= limit:
        return Sample(head[0], np.arange(len(head[0][0])), len(head[0][0]))
    for chunk in chain(head, chunks):
        batch, drawn = pa.record_batch(chunk, names), rng.random(len(chunk[0]))
        batches.append(batch if cut == 1 else batch.filter(drawn < cut))
        rows = np.append(rows, total + np.flatnonzero(drawn < cut))
        draws = np.append(draws, drawn[drawn < cut])
        total += len(drawn)
        while len(rows) > limit:
            cut /= 2
            batches = pa.Table.from_batches(batches).filter(draws < cut).to_batches()
            rows, draws = rows[draws < cut], draws[draws < cut]
    if not total:
        raise InputError(f"{table.label}: has a header but no rows. Add some.")
    cells = [column.combine_chunks() for column in pa.Table.from_batches(batches).columns]
    return Sample(cells, rows, total)
