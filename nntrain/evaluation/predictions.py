"""The table of predictions, in batches, so that a file of any size can be streamed."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from nntrain.core.errors import InputError
from nntrain.core.types import Array
from nntrain.core.wording import quoted
from nntrain.model import Member, Model

_BLOCK_VALUES = 1 << 22

_Blocks = Iterator[tuple[slice, list[tuple[str, Array]]]]


def predictions(
    model: Model,
    rows: Any,
    keep: Sequence[str] = (),
    reading: Mapping[str, Any] | None = None,
    layer: int | None = None,
) -> Iterator[pa.RecordBatch]:
    """One row for each of `rows`, in order. With `layer`, it holds that layer's outputs."""
    cut = None if layer is None else model.member_up_to(layer)
    for chunk in model.chunks(rows, labelled=False, keep=keep, reading=reading):
        for some, made in _answers(model, chunk.x) if cut is None else _outputs(cut, chunk.x):
            columns = [*((name, cells[some]) for name, cells in chunk.kept.items()), *made]
            name, count = Counter(name for name, _ in columns).most_common(1)[0]
            if count > 1:
                raise InputError(
                    f"--keep {quoted(name)}: the output has such a column too. Rename it."
                )
            yield pa.record_batch(dict(columns))


def _answers(model: Model, x: Array) -> _Blocks:
    for some in model.task.blocks(len(x)):
        yield some, model.task.output_columns(model.estimate(x[some]), model.decision)


def _outputs(member: Member, x: Array) -> _Blocks:
    step = max(1, _BLOCK_VALUES // math.prod(member.network.output_shape))
    for start in range(0, len(x), step):
        rows = np.arange(start, min(start + step, len(x)))
        columns = member.outputs(x, rows).reshape(len(rows), -1).T
        yield slice(start, start + step), [(f"output_{i}", own) for i, own in enumerate(columns)]
