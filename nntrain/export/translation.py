"""A model's steps as ONNX operators: reading, encoding, each member, and the answer."""

import json

import numpy as np

from nntrain.core.errors import InputError
from nntrain.data.encoding.base import Encoder, Scaler
from nntrain.data.encoding.columns import ColumnEncoder
from nntrain.data.formats.tables.numbers import read_number
from nntrain.data.labels import label_key
from nntrain.data.reading.tables.schema import Column, TableSchema
from nntrain.export.graph import GraphBuilder
from nntrain.layers.base import Step
from nntrain.model import Member, Model
from nntrain.network import Network

_MOST_WEIGHTS = 500_000_000  # An ONNX file holds 2 GB.


def translate(model: Model) -> bytes:
    if sum(member.network.arena.values.size for member in model.members) > _MOST_WEIGHTS:
        raise InputError("The model is past the 2 GB that an ONNX file holds. Use a smaller one.")
    onnx, schema, decision = GraphBuilder(), model.schema, model.decision
    if isinstance(schema, TableSchema):
        columns = [_read_column(onnx, column, schema) for column in schema.used]
        x = onnx.Concat(*(onnx.Unsqueeze(column, [1]) for column in columns), axis=1)
    else:
        x = onnx.input("x", schema.dtype, schema.shape)
    scores, *others = (_scores(onnx, x, member, model) for member in model.members)
    for other in others:
        scores = onnx.Add(scores, other)
    scores = onnx.Div(scores, np.float64(len(model.members) * decision.temperature))

    target = schema.target
    metadata = {"target": target.name}
    if target.classes is not None:
        metadata["classes"] = json.dumps(target.classes)
        if target.positive is not None:
            metadata["positive"] = target.classes[target.positive]
        rules = decision.model_dump(include={"threshold", "preference"}, exclude_none=True)
        metadata |= {name: json.dumps(value) for name, value in rules.items()}
        result, shape = onnx.Softmax(scores), [target.width]
        kept, spread = np.float64(1 - decision.doubt), np.float64(decision.doubt / target.width)
        result = onnx.Add(onnx.Mul(result, kept), spread)
    else:
        if decision.limits is not None:
            low, high = map(np.array, decision.limits)
            scores = onnx.Min(onnx.Max(scores, low), high)
        shape = [target.width] if target.width > 1 else []
        result = onnx.Reshape(scores, [-1, *shape])
    proto = onnx.finish(result, output_name(model), np.float64, shape, metadata)
    return bytes(proto.SerializeToString())


def output_name(model: Model) -> str:
    return "prediction" if model.classes is None else "probabilities"


def input_name(column: Column) -> str:
    """Inputs and outputs share one set of names."""
    return (
        f"{column.name} (input)" if column.name in ("prediction", "probabilities") else column.name
    )


def _read_column(onnx: GraphBuilder, column: Column, schema: TableSchema) -> str:
    missing = schema.reading.missing or ()
    if column.kind != "category":
        values = onnx.input(input_name(column), np.float64)
        for gap in (read_number(text, "point") for text in missing):
            if gap is not None:
                values = onnx.Where(onnx.Equal(values, np.float64(gap)), np.float64(np.nan), values)
        return values
    # ONNX matches text exactly, so the usual other spellings are listed as well.
    codes = {
        form: code
        for text, code in column.codes.items()
        for form in (text.lower(), text.upper(), text.title(), label_key(text), f"{text}.0")
        if label_key(form) == label_key(text)
    }
    codes |= dict.fromkeys(missing, column.codes_by_key.get("", -1)) | column.codes
    found = onnx.LabelEncoder(
        onnx.input(input_name(column), object),
        domain="ai.onnx.ml",
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=-1,
    )
    return onnx.Cast(found, to=np.float64)


def _scores(onnx: GraphBuilder, x: str, member: Member, model: Model) -> str:
    fused = member.network
    network = Network(fused.layers, fused.input_shape, threads=1, fuse=False)
    network.arena.fill(network.arena.values, fused.arena.named(fused.arena.values))
    batch = network.batch(1, training=False)
    y = onnx.layer(
        Step(batch.layer, batch.own, batch.y, batch.dx), _encoded(onnx, x, member.encoder)
    )
    if model.classes is not None:
        link, single = model.head.link, network.output_shape == (1,)
        if link == "log":
            y = onnx.Concat(onnx.Sub(1.0, y), y, axis=1) if single else y
            y = onnx.Log(onnx.Max(y, 1e-30))
        elif single:
            y = onnx.Concat(onnx.Sub(y, y), y, axis=1)
        elif link == "log_sigmoid":
            y = onnx.Neg(onnx.Softplus(onnx.Neg(y)))
    return onnx.Add(onnx.Mul(onnx.Cast(y, to=np.float64), member.scale), member.offset)


def _encoded(onnx: GraphBuilder, x: str, encoder: Encoder) -> str:
    if isinstance(encoder, Scaler):
        scaled = onnx.Mul(
            onnx.Sub(onnx.Cast(x, to=encoder.center.dtype), encoder.center), encoder.scale
        )
        scaled = onnx.Cast(scaled, to=np.float32)
        return onnx.Where(onnx.IsNaN(scaled), 0.0, scaled)
    assert isinstance(encoder, ColumnEncoder)
    x = onnx.Cast(x, to=np.float64)
    pieces = [_ramps(onnx, x, encoder)] if len(encoder.signals) else []
    for column, first, size, first_mean, at in encoder.lookups[encoder.lookups[:, 2] > 0].tolist():
        # Any other value gets -1, which picks what is appended at the end.
        found = onnx.LabelEncoder(
            onnx.Cast(onnx.Gather(x, column, axis=1), to=np.float32),
            domain="ai.onnx.ml",
            keys_floats=encoder.levels[first : first + size].tolist(),
            values_int64s=range(size),
            default_int64=-1,
        )
        if (slots := np.append(encoder.slots[first : first + size], -1)).max() >= 0:
            slot = onnx.Gather(slots[:, None], found)
            pieces.append(onnx.Cast(onnx.Equal(slot, np.unique(slots)[1:]), to=np.float32))
        if at >= 0:
            means = encoder.means[-1, first_mean : first_mean + size]
            pieces.append(onnx.Gather(np.vstack([means, 0 * means[0]]), found))
    return onnx.Concat(*pieces, axis=1)


def _ramps(onnx: GraphBuilder, x: str, encoder: ColumnEncoder) -> str:
    (sources, ends), (period, center, scale) = encoder.signals.T, encoder.scaling.T
    values = onnx.Gather(x, sources, axis=1)
    if period.any():
        turns = onnx.Floor(onnx.Div(values, np.where(period, period, 1)))
        values = onnx.Sub(values, onnx.Mul(turns, period))
    z = onnx.Cast(onnx.Mul(onnx.Sub(values, center), scale), to=np.float32)
    z = onnx.Gather(z, np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0)), axis=1)
    start, slope, low, high, gap = encoder.ramps
    clipped = onnx.Min(onnx.Max(onnx.Mul(onnx.Sub(z, start), slope), low), high)
    return onnx.Where(onnx.IsNaN(z), gap, clipped)
