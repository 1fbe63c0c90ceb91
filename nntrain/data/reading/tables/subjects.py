"""Finding a column that is no input, and whose values name subjects with several rows each."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nntrain.core.types import Array
from nntrain.data.formats.tables.cells import plain_numbers
from nntrain.data.formats.tables.numbers import is_number
from nntrain.data.formats.tables.table import Cells, distinct
from nntrain.data.inputs import Column
from nntrain.data.inputs.column import ID_OR_NAME
from nntrain.data.inputs.names import fewest_subjects, names_a_subject
from nntrain.data.reading.tables.sampling import Sample


class _Candidate(NamedTuple):
    column: int
    codes: Array
    agreement: float


def subject_column(
    sample: Sample, columns: Mapping[int, Column], target: Cells, has_classes: bool
) -> int | None:
    """Of several, the one that says most about the target, or else one that contains it."""
    unused = {
        index: column
        for index, column in columns.items()
        if column.kind == "unused" and column.note in ("ignored", ID_OR_NAME)
    }
    if not unused:
        return None
    labels, classes = distinct(target)
    y = None if has_classes else plain_numbers(target, None)
    y = classes == np.bincount(classes).argmax() if y is None else np.argsort(np.argsort(y))
    found = []
    for index, column in unused.items():
        texts, codes = distinct(sample.cells[index])
        counts = np.bincount(codes)[[bool(text) for text in texts]]
        # In a sample, a subject's other rows are seen only as often as any row is.
        repeat = counts.sum() - len(counts) >= 0.1 * len(codes) ** 2 / sample.table_rows
        enough = len(counts) >= fewest_subjects(column.name, len(labels) if has_classes else 1)
        if repeat and enough and counts.max() <= len(codes) / 3:
            candidate = _Candidate(index, codes, _agreement(codes, y))
            if _is_id(column, sample.cells[index], texts, candidate, y):
                found.append(candidate)
    if not found:
        return None
    best = max(found, key=lambda candidate: candidate.agreement)
    containing = [own for own in found if _determines(best.codes, own.codes)]
    return min(containing, key=lambda candidate: candidate.codes.max()).column


def _is_id(column: Column, cells: Cells, texts: list[str], candidate: _Candidate, y: Array) -> bool:
    if names_a_subject(column.name) or column.note == ID_OR_NAME:
        return True
    if (numbers := plain_numbers(cells, None)) is None:
        return all(re.search(r"\d", text) and not is_number(text) for text in texts[:100] if text)
    if np.any(numbers % 1 > 0):
        return False
    if np.count_nonzero(np.diff(candidate.codes)) < len(texts):
        return True  # Each value's rows follow each other.
    # Rows of one id are alike. Rows of neighbouring ids are not, as they would be for a quantity.
    rank = np.unique(numbers, return_inverse=True)[1]
    means = np.bincount(rank, y - y.mean()) / np.bincount(rank)
    return bool(candidate.agreement > 0.2 and means[1:] @ means[:-1] < 0.4 * (means @ means))


def _agreement(codes: Array, y: Array) -> float:
    """The share of the target's variance that the codes explain, less what chance would."""
    counts = np.bincount(codes)
    within = np.sum((y - (np.bincount(codes, y) / counts)[codes]) ** 2) / (len(y) - len(counts))
    return float(1 - within / max(float(np.var(y)), 1e-30))


def _determines(fine: Array, coarse: Array) -> bool:
    table = np.empty(fine.max() + 1, coarse.dtype)
    table[fine] = coarse
    return bool(np.array_equal(table[fine], coarse))
