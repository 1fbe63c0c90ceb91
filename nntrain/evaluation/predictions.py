"""The table of predictions, in batches, so that a file of any size can be streamed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from nntrain.core.errors import InputError
from nntrain.core.wording import quoted
from nntrain.model import Model


def predictions(
    model: Model, rows: Any, keep: Sequence[str] = (), reading: Mapping[str, Any] | None = None
) -> Iterator[pa.RecordBatch]:
    """One row for each of `rows`, in order."""
    for chunk in model.chunks(rows, labelled=False, keep=keep, reading=reading):
        for some in model.task.blocks(len(chunk)):
            estimates = model.estimate(chunk.x[some])
            columns = [(name, cells[some]) for name, cells in chunk.kept.items()]
            columns += model.task.output_columns(estimates, model.decision)
            name, count = Counter(name for name, _ in columns).most_common(1)[0]
            if count > 1:
                raise InputError(
                    f"--keep {quoted(name)}: the output has such a column too. Rename it."
                )
            yield pa.record_batch(dict(columns))
