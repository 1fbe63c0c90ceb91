"""Settling a file's decimal mark and date order: from a column, its neighbours, or the model."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from nntrain.core.errors import InputError, Problems
from nntrain.core.types import Array
from nntrain.core.wording import quoted
from nntrain.data.formats.tables.table import Chunk, Table, distinct
from nntrain.data.inputs.column import AmbiguousError, Column


def settle_spellings(
    table: Table,
    columns: Mapping[int, Column],
    sample: Chunk,
    rows: Array,
    same_dialect: bool,
    problems: Problems,
) -> dict[int, Column]:
    """Give each column its format in this file. `rows` holds the sample's row numbers.

    A column whose format is ambiguous is left out, and added to `problems`.
    """
    evidence = {index: column.format_evidence(sample[index]) for index, column in columns.items()}
    formats: dict[str, set[Any]] = defaultdict(set)
    for index, column in columns.items():
        if evidence[index].choice is not None:
            formats[column.kind].add(evidence[index].choice)
    agreed = {kind: found.pop() for kind, found in formats.items() if len(found) == 1}

    settled = {}
    for index, column in columns.items():
        try:
            settled[index] = column.with_format(
                table, evidence[index], agreed.get(column.kind), same_dialect
            )
        except AmbiguousError as question:
            text = evidence[index].ambiguous or ""
            texts, position = distinct(sample[index])
            place = table.place(int(rows[np.argmax(position == texts.index(text))]))
            problems.add(
                InputError(
                    f"{place}: column {quoted(column.name)} holds {quoted(text)}, and nothing in "
                    f"the file says whether {question}"
                )
            )
    return settled
