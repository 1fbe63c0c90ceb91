"""A sparse matrix as the pairs of an index and a value that `sparse_dense` takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nntrain.core.types import Array

_MOST_COLUMNS, _MOST_PAIRS = 200_000, 1 << 25


@dataclass(frozen=True)
class Pairs:
    """A row with more values than there is room for keeps its largest."""

    columns: Array
    """The matrix's columns that training rows fill."""
    factors: Array
    length: int

    @staticmethod
    def fitted(matrix: Any) -> Pairs:
        """`matrix` is in SciPy's CSR form. Rows are scaled to a typical length of 1."""
        filled = np.bincount(matrix.indices, minlength=matrix.shape[1])
        columns = np.argsort(-filled, kind="stable")[
            : np.clip(np.sum(filled > 0), 1, _MOST_COLUMNS)
        ]
        kept = matrix[:, columns]
        factors = 1 / np.maximum(abs(kept).max(axis=0).toarray().ravel(), 1)
        typical = np.sqrt(np.sum((kept.data * factors[kept.indices]) ** 2) / kept.shape[0]) or 1
        length = min(2 * np.diff(kept.indptr).max(), len(columns), _MOST_PAIRS // kept.shape[0])
        return Pairs(columns, factors / typical, max(1, int(length)))

    def of(self, matrix: Any) -> Array:
        kept = matrix[:, self.columns].tocoo()
        kept.sum_duplicates()
        values = kept.data * self.factors[kept.col]
        order = np.lexsort((-np.abs(values), kept.row))
        rows = kept.row[order]
        places = np.arange(len(rows)) - np.searchsorted(rows, rows)
        order, rows, places = (own[places < self.length] for own in (order, rows, places))
        pairs = np.zeros((kept.shape[0], self.length, 2), np.float32)
        pairs[rows, places] = np.column_stack([kept.col[order], values[order]])
        return pairs.reshape(len(pairs), -1)
