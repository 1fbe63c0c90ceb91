"""Running an export beside its model, on rows drawn from what the model knows of its data."""

import numpy as np
import onnxruntime

from nntrain.core.errors import JobError
from nntrain.core.types import Array
from nntrain.data.dataset import Dataset
from nntrain.export.translation import input_name
from nntrain.layers import Pretrained
from nntrain.model import Model

TOLERANCE = 1e-4
_ROWS, _ROWS_WHEN_PRETRAINED = 64, 4
_MISSING_SHARE = 0.03


def verify(content: bytes, model: Model) -> float:
    rng = np.random.default_rng(0)
    x, schema, features = _draw_rows(model, rng), model.schema, model.features
    feed = {}
    for own, values in zip(schema.inputs, schema.split(x), strict=True):
        feed[input_name(own)], values[...] = own.draw(values, rng)
    for block, span in features.spans():
        feed[block.extractor.input_name], given = block.extractor.draw(len(x), rng)
        values = features.values(block, features.encoded(block, given))
        x.reshape(len(x), -1)[:, span] = values.reshape(len(x), -1)
    if not features.blocks:
        x = features.applied(schema, Dataset(x, np.empty(0))).x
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


def _draw_rows(model: Model, rng: np.random.Generator) -> Array:
    sample, rows = model.schema.shape, max(2, min(_ROWS, model.task.blocks(_ROWS)[0].stop))
    features, first = model.features, model.head.stack[0]
    if features.backbones or isinstance(first, Pretrained):
        rows = min(rows, _ROWS_WHEN_PRETRAINED)
        if model.schema.holds_images:
            return np.array(rng.integers(256, size=(rows, *sample)), np.float64)
    if features.blocks:
        return model.members[0].encoder.draw(rows, features.shape(model.schema), rng)
    if limit := first.index_limit():
        return np.array(rng.integers(limit, size=(rows, *sample)), np.float64)
    x = model.members[0].encoder.draw(rows, sample, rng)
    x[rng.random(x.shape) < _MISSING_SHARE] = np.nan
    return x
