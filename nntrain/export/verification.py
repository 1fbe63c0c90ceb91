"""Running an export beside its model, on rows drawn from what the model knows of its data."""

import numpy as np
import onnxruntime

from nntrain.core.errors import JobError
from nntrain.core.types import Array
from nntrain.data.encoding.base import Scaler
from nntrain.data.encoding.columns import ColumnEncoder
from nntrain.data.reading.tables.schema import TableSchema
from nntrain.export.translation import input_name
from nntrain.model import Model

TOLERANCE = 1e-4
_ROWS = 64


def verify(content: bytes, model: Model) -> float:
    rng = np.random.default_rng(0)
    x, schema = _draw_rows(model, rng), model.schema
    if isinstance(schema, TableSchema):
        feed = {input_name(column): x[:, index].copy() for index, column in enumerate(schema.used)}
        for index, column in enumerate(schema.used):
            if column.kind == "category":
                texts = np.array([*column.codes, "\x01unseen"], object)
                chosen = rng.integers(len(texts), size=_ROWS)
                feed[input_name(column)] = texts[chosen]
                x[:, index] = np.array([*column.codes.values(), -1])[chosen]
    else:
        if (dtype := np.dtype(schema.dtype)).kind in "iu":
            x = np.clip(np.nan_to_num(x).round(), np.iinfo(dtype).min, np.iinfo(dtype).max)
        feed = {"x": x.astype(dtype)}
        x = feed["x"].astype(np.float64)
    expected = model.estimate(x)
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        answers = session.run(None, feed)[0].reshape(expected.shape)
    except Exception as error:  # ONNX Runtime's errors share no other base.
        raise JobError(
            f"ONNX Runtime cannot run the export, so nothing was written: {error}"
        ) from error
    size = 1 if model.classes else np.maximum(np.abs(expected), model.members[0].scale)
    difference = float(np.max(np.abs(answers - expected) / size))
    if not difference <= TOLERANCE:
        raise JobError(
            f"The export differs from the model by {difference:.1e}, past {TOLERANCE}, so nothing "
            "was written. Check the export methods of any plugin layers."
        )
    return difference


def _draw_rows(model: Model, rng: "np.random.Generator") -> Array:
    encoder, shape = model.members[0].encoder, (_ROWS, *model.schema.shape)
    if limit := model.head.stack[0].index_limit():
        return rng.integers(limit, size=shape).astype(np.float64)
    center, scale = np.zeros(shape[1:]), np.ones(shape[1:])
    if isinstance(encoder, Scaler):
        center, scale = encoder.center, encoder.scale
    elif isinstance(encoder, ColumnEncoder):
        plain = encoder.scaling[:, 0] == 0
        center[encoder.signals[plain, 0]], scale[encoder.signals[plain, 0]] = encoder.scaling[
            plain, 1:
        ].T
    spread = rng.uniform(0.1, 1, (_ROWS,) + (1,) * (len(shape) - 1))
    x: Array = center + spread * rng.standard_normal(shape) / np.where(scale, scale, 1)
    if isinstance(encoder, ColumnEncoder):
        for column, first, size, *_ in encoder.lookups[encoder.lookups[:, 2] > 0]:
            x[::2, column] = rng.choice(encoder.levels[first : first + size], _ROWS // 2)
    x[rng.random(shape) < 0.03] = np.nan
    return x
