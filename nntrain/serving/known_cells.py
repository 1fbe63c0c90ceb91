"""Reading one row of a table quickly, from what reading earlier rows gave.

The table reader takes a moment for each column, however few the rows. In a row that comes alone,
each cell decides its own value, so that value can be remembered.
"""

import math
from typing import Any

import numpy as np

from nntrain.core.notices import collecting, notices
from nntrain.data.dataset import Dataset
from nntrain.model import Model

_MOST_CELLS, _LONGEST_CELL = 50_000, 200


class KnownCells:
    """A row with a notice or an error is not remembered, so those always come from the reader."""

    def __init__(self, model: Model) -> None:
        self.model, self.columns = model, model.schema.used
        self.sources = [column.source for column in self.columns]
        self.values: dict[tuple[int, type, Any], float] = {}
        self.ranges = [(math.inf, -math.inf)] * len(self.columns)
        """For each column, the numbers that are known to be read as themselves."""

    def read(self, row: dict[str, Any]) -> Dataset:
        cells = [row[name] for name in self.sources]
        values = [self._value(index, cell) for index, cell in enumerate(cells)]
        if None not in values:
            return Dataset(np.array([values], float), np.empty(0))
        with collecting() as found:
            (read,) = self.model.chunks([row], labelled=False)
        for notice in found:
            notices.warning(notice)
        for index, value in enumerate(() if found else read.x[0].tolist()):
            self._learn(index, cells[index], value)
        return read

    def _value(self, index: int, cell: Any) -> float | None:
        low, high = self.ranges[index]
        if type(cell) in (int, float) and low <= cell <= high:
            return float(cell)
        return None if isinstance(cell, list | dict) else self.values.get((index, type(cell), cell))

    def _learn(self, index: int, cell: Any, value: float) -> None:
        column = self.columns[index]
        is_plain = column.numeric and not self.model.schema.missing and type(cell) in (int, float)
        if is_plain and value == cell and column.training_range is not None:
            self.ranges[index] = column.training_range
        elif not isinstance(cell, list | dict) and len(str(cell)) <= _LONGEST_CELL:
            if len(self.values) >= _MOST_CELLS:
                self.values.clear()
            self.values[index, type(cell), cell] = value
