"""Putting a model's graph together. Each input, encoder, layer and task exports itself."""

import functools

import numpy as np

from nntrain.core.errors import InputError
from nntrain.data.inputs import Input
from nntrain.export.graph import GraphBuilder
from nntrain.model import Member, Model
from nntrain.tasks import TASKS

_MOST_WEIGHTS = 500_000_000  # An ONNX file holds 2 GB.


def translate(model: Model) -> bytes:
    if sum(member.network.arena.values.size for member in model.members) > _MOST_WEIGHTS:
        raise InputError("The model is past the 2 GB that an ONNX file holds. Use a smaller one.")
    onnx, schema, task = GraphBuilder(), model.schema, model.task
    parts = [own.export(input_name(own), schema.missing, onnx) for own in schema.inputs]
    x = parts[0] if len(parts) == 1 else onnx.Concat(*parts, axis=1)
    scores = _mean(onnx, [_scores(onnx, x, member, model) for member in model.members])
    estimates, shape = task.export_estimates(scores, model.decision, onnx)
    if any(member.trends for member in model.members):
        each = [
            m.trends.export(estimates, x, onnx) if m.trends else estimates for m in model.members
        ]
        estimates = _mean(onnx, each)
    estimates = onnx.Reshape(estimates, [-1, *shape])
    metadata = task.export_metadata(model.decision) | schema.export_metadata()
    proto = onnx.finish(estimates, task.output_name, np.float64, shape, metadata)
    return bytes(proto.SerializeToString())


def input_name(own: Input) -> str:
    """A graph's inputs and outputs share one namespace, so an output's name is avoided."""
    taken = any(own.name == task.output_name for task in TASKS.values())
    return f"{own.name} (input)" if taken else own.name


def _mean(onnx: GraphBuilder, parts: list[str]) -> str:
    return onnx.Div(functools.reduce(onnx.Add, parts), np.float64(len(parts)))


def _scores(onnx: GraphBuilder, x: str, member: Member, model: Model) -> str:
    # The fast engine fuses layers, so they are taken from a network that runs each as written.
    network = member.network.rebuilt(engine="numpy")
    outputs = onnx.network(network, member.encoder.export(x, onnx))
    scores = model.task.export_scores(model.head, outputs, network.output_shape, onnx)
    return onnx.Add(onnx.Mul(onnx.Cast(scores, to=np.float64), member.scale), member.offset)
