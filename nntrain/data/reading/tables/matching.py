"""Reading a table with the kinds, codes and formats that a model saved."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.notices import notices
from nntrain.core.wording import counted, listed, quoted, suggest
from nntrain.data.dataset import Dataset
from nntrain.data.formats.tables.cells import CategoryReader, CellReader, LabelReader
from nntrain.data.formats.tables.numbers import DOUBTFUL_GAPS, GAPS
from nntrain.data.formats.tables.opening import Frame, open_table
from nntrain.data.formats.tables.rows import read_rows
from nntrain.data.formats.tables.table import Table
from nntrain.data.options import Reading, Source
from nntrain.data.reading.tables.schema import TableSchema
from nntrain.data.reading.tables.spelling import settle_spellings


def read_matching(
    schema: TableSchema, source: Source, reading: Reading, labelled: bool, keep: Sequence[str]
) -> Iterator[Dataset]:
    target = schema.target
    table = _open(schema, source, reading)
    wanted = [*schema.used, *([schema.target_column] if labelled else [])]
    indices = _find_all(table, [column.name for column in wanted])
    kept = {table.names[index]: index for index in _find_all(table, keep)}
    chunks = table.chunks(_KnownValues(schema))
    if (first := next(chunks, None)) is None:
        raise InputError(f"{table.label}: has a header but no rows. Add some.")
    columns = settle_spellings(
        table,
        dict(zip(indices, wanted, strict=True)),
        first,
        np.arange(len(first[0])),
        same_dialect=table.delimiter == schema.delimiter or isinstance(table, Frame),
    )
    readers = [
        (CategoryReader if column.kind == "category" else CellReader)(table, index, column)
        for index, column in columns.items()
    ]
    labels = None
    if labelled and target.classes is not None:
        spellings = sorted(GAPS if schema.numeric_labels else DOUBTFUL_GAPS | {""})
        unknown = target.indices(spellings) == target.width
        gaps = frozenset(np.array(spellings)[unknown].tolist())
        readers[-1] = labels = LabelReader(table, indices[-1], wanted[-1], gaps)

    for values, chunk in read_rows(chain([first], chunks), readers):
        if not labelled:
            cells = {name: chunk[index] for name, index in kept.items()}
            yield Dataset(np.ascontiguousarray(values), np.empty(0), kept=cells)
            continue
        present = ~np.isnan(values[:, -1])
        table.left_out["without a target"] += len(present) - int(present.sum())
        y = values[present, -1:]
        if labels is not None:
            y = target.indices(labels.counts)[y[:, 0].astype(int)]
        if len(y):
            yield Dataset(np.ascontiguousarray(values[present, :-1]), y)

    table.report_left_out()
    for reader in readers:
        if isinstance(reader, CategoryReader) and reader.unseen:
            notices.warning(
                f"{table.label}: column {quoted(reader.column.name)} has "
                f"{counted(reader.unseen, 'cell')} with a value unseen in training, such as "
                f"{quoted(reader.example)}. Such values get a neutral encoding."
            )


def _open(schema: TableSchema, source: Source, reading: Reading) -> Table:
    """Saved names go by position, so they suit only a header like the one that they replaced."""
    expected = [schema.target.name, *(column.name for column in schema.columns)]
    if reading.header and reading.names is not None and reading.names == schema.reading.names:
        replaced = set(zip(map(str.strip, reading.names), schema.written_names, strict=False))
        with suppress(InputError):
            table = open_table(source, reading, expected)
            if set(zip(table.names, table.written_names, strict=False)) <= replaced:
                return table
        reading = reading.model_copy(update={"names": None})
    return open_table(source, reading, expected)


class _KnownValues:
    def __init__(self, schema: TableSchema) -> None:
        self.schema = schema

    def __contains__(self, text: object) -> bool:
        in_columns = any(text in column.codes for column in self.schema.used)
        return in_columns or text in (self.schema.target.classes or ())


def _find_all(table: Table, names: Sequence[str]) -> list[int]:
    indices = [table.find(name) for name in names]
    # Two columns whose names differ only in case must not both match one.
    shared = len(set(indices)) < len(set(names))
    absent = [
        name
        for name, index in zip(names, indices, strict=True)
        if index is None or (shared and table.names[index] != name and indices.count(index) > 1)
    ]
    if absent:
        spare = [name for index, name in enumerate(table.names) if index not in indices]
        hint = suggest(absent[0], spare) if len(absent) == 1 and spare else ""
        raise InputError(
            f"{table.label}: lacks the column{'s' * (len(absent) > 1)} {listed(absent)}. "
            + (hint if hint.startswith("Did") else "Add or rename what is missing.")
        )
    return [index for index in indices if index is not None]
