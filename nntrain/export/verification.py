"""Running an export beside its model, on rows drawn from what the model knows of its data."""

import numpy as np
import onnxruntime

from nntrain.core.errors import JobError
from nntrain.core.types import Array
from nntrain.export.translation import input_name
from nntrain.model import Model

TOLERANCE = 1e-4
_ROWS = 64
_MISSING_SHARE = 0.03


def verify(content: bytes, model: Model) -> float:
    rng = np.random.default_rng(0)
    x, schema = _draw_rows(model, rng), model.schema
    feed = {}
    for own, values in zip(schema.inputs, schema.split(x), strict=True):
        feed[input_name(own)], values[...] = own.draw(values, rng)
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
    size = model.task.magnitudes(expected, model.members[0].scale)
    difference = float(np.max(np.abs(answers - expected) / size))
    if not difference <= TOLERANCE:
        raise JobError(
            f"The export differs from the model by {difference:.1e}, past {TOLERANCE}, so nothing "
            "was written. Check the export methods of any plugin layers."
        )
    return difference


def _draw_rows(model: Model, rng: "np.random.Generator") -> Array:
    sample, rows = model.schema.shape, max(2, min(_ROWS, model.task.blocks(_ROWS)[0].stop))
    if limit := model.head.stack[0].index_limit():
        return rng.integers(limit, size=(rows, *sample)).astype(np.float64)
    x = model.members[0].encoder.draw(rows, sample, rng)
    x[rng.random(x.shape) < _MISSING_SHARE] = np.nan
    return x
