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
from nntrain.data.dataset import Dataset
from nntrain.model import Member, Model
from nntrain.model.reasons import reason_columns

_BLOCK_VALUES = 1 << 22

_Blocks = Iterator[tuple[slice, list[tuple[str, Array]]]]


def predictions(
    model: Model,
    rows: Any,
    keep: Sequence[str] = (),
    reading: Mapping[str, Any] | None = None,
    layer: int | None = None,
    interval: float | None = None,
    explain: bool = False,
) -> Iterator[pa.RecordBatch]:
    """One row for each of `rows`, in order. With `layer`, it holds that layer's outputs."""
    require_possible(model, interval, explain)
    if layer is not None and (explain or interval is not None):
        raise InputError(
            "--layer writes no prediction, so it cannot go with --interval or --explain."
        )
    cut = None if layer is None else model.member_up_to(layer)
    for chunk in model.chunks(rows, labelled=False, keep=keep, reading=reading):
        blocks = _outputs(cut, chunk.x) if cut else answers(model, chunk, interval, explain)
        for some, made in blocks:
            columns = [*((name, cells[some]) for name, cells in chunk.kept.items()), *made]
            name, count = Counter(name for name, _ in columns).most_common(1)[0]
            if count > 1:
                raise InputError(
                    f"--keep {quoted(name)}: the output has such a column too. Rename it."
                )
            yield pa.record_batch(dict(columns))


def answers(
    model: Model, rows: Dataset, interval: float | None = None, explain: bool = False
) -> _Blocks:
    """The columns of the predictions, a block of rows at a time."""
    for some in model.task.blocks(len(rows)):
        estimates = model.estimate(rows.x[some])
        columns = model.task.output_columns(estimates, model.decision)
        if interval is not None:
            lower, upper = model.bounds(rows.x[some], estimates, interval)
            for index, number in enumerate(model.task.numbers()):
                columns += [
                    (f"lower{number.suffix}", lower[:, index]),
                    (f"upper{number.suffix}", upper[:, index]),
                ]
        if explain:
            columns += reason_columns(model, rows.take(some), model.require_background())
        yield some, columns


def require_possible(model: Model, interval: float | None, explain: bool) -> None:
    if interval is not None:
        model.require_intervals(interval)
    if explain:
        model.require_background()


def _outputs(member: Member, x: Array) -> _Blocks:
    step = max(1, _BLOCK_VALUES // math.prod(member.network.output_shape))
    for start in range(0, len(x), step):
        rows = np.arange(start, min(start + step, len(x)))
        columns = member.outputs(x, rows).reshape(len(rows), -1).T
        yield slice(start, start + step), [(f"output_{i}", own) for i, own in enumerate(columns)]
