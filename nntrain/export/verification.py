"""Running an export beside its model, on rows drawn from what the model knows of its data."""

from typing import Any, NamedTuple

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
_TYPE_NAMES = {"double": "float64", "float": "float32"}


class Exported(NamedTuple):
    difference: float
    inputs: list[tuple[str, str, str]]
    outputs: list[tuple[str, str, str]]
    """Each one's name, type and shape."""


def verify(content: bytes, model: Model) -> Exported:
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
        outputs = dict(
            zip((own.name for own in session.get_outputs()), session.run(None, feed), strict=True)
        )
    except Exception as error:  # ONNX Runtime's errors share no other base.
        raise JobError(
            f"ONNX Runtime cannot run the export, so nothing was written: {error}"
        ) from error
    numbers = [own.reshape(len(x), -1) for own in outputs.values() if own.dtype == np.float64]
    answers = np.hstack(numbers).reshape(expected.shape)
    if any(own.dtype == object for own in outputs.values()):
        for name, values in model.task.output_columns(answers, model.decision):
            if name in outputs and not np.array_equal(outputs[name], values):
                raise JobError(f"The export's {name} is not the model's, so nothing was written.")
    size = model.task.magnitudes(expected, model.members[0].scale)
    difference = float(np.max(np.abs(answers - expected) / size))
    if not difference <= TOLERANCE:
        raise JobError(
            f"The export differs from the model by {difference:.1e}, past {TOLERANCE}, so nothing "
            "was written. Check the export methods of any plugin layers."
        )
    inputs, results = (
        [_spelled(own) for own in side] for side in (session.get_inputs(), session.get_outputs())
    )
    return Exported(difference, inputs, results)


def _spelled(port: Any) -> tuple[str, str, str]:
    kind = port.type.removeprefix("tensor(").removesuffix(")")
    return port.name, _TYPE_NAMES.get(kind, kind), f"({', '.join(map(str, port.shape))})"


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
