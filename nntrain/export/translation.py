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
    features = model.features
    networks = [own.network for own in model.members] + [own.network for own in features.backbones]
    if sum(network.arena.values.size for network in networks) > _MOST_WEIGHTS:
        raise InputError("The model is past the 2 GB that an ONNX file holds. Use a smaller one.")
    onnx, schema, task = GraphBuilder(), model.schema, model.task
    parts = [own.export(input_name(own), schema.missing, onnx) for own in schema.inputs]
    x = _with_features(onnx, parts, model)
    scores = _mean(onnx, [_scores(onnx, x, member, model) for member in model.members], model)
    estimates, shape = task.export_estimates(scores, model.decision, onnx)
    if any(member.trends for member in model.members):
        x = _side_by_side(onnx, parts)
        each = [
            m.trends.export(estimates, x, onnx) if m.trends else estimates for m in model.members
        ]
        estimates = _mean(onnx, each, model)
    metadata = task.export_metadata(model.decision) | schema.export_metadata()
    for block in features.blocks:
        metadata |= block.extractor.export_metadata()
    proto = onnx.finish(task.export_outputs(estimates, shape, model.decision, onnx), metadata)
    return bytes(proto.SerializeToString())


def input_name(own: Input) -> str:
    """A graph's inputs and outputs share one namespace, so an output's name is avoided."""
    taken = any(own.name == task.output_name for task in TASKS.values())
    return f"{own.name} (input)" if taken else own.name


def _with_features(onnx: GraphBuilder, parts: list[str], model: Model) -> str:
    """`Features.applied` as ONNX operators."""
    features = model.features
    if not features:
        return _side_by_side(onnx, parts)
    if not features.blocks:
        return features.backbones[0].export(
            onnx.Cast(parts[0], to=np.float32), model.schema.shape, onnx
        )
    blocks = (onnx.Flatten(features.export(block, onnx)) for block in features.blocks)
    x = _side_by_side(onnx, [*parts, *(onnx.Cast(block, to=np.float64) for block in blocks)])
    return onnx.Reshape(x, [-1, *features.shape(model.schema)])


def _side_by_side(onnx: GraphBuilder, parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else onnx.Concat(*parts, axis=1)


def _mean(onnx: GraphBuilder, parts: list[str], model: Model) -> str:
    weights = np.array([member.weight for member in model.members], np.float64)
    return functools.reduce(onnx.Add, map(onnx.Mul, parts, weights / weights.sum(), strict=True))


def _scores(onnx: GraphBuilder, x: str, member: Member, model: Model) -> str:
    # The fast engine fuses layers, so they are taken from a network that runs each as written.
    network = member.network.rebuilt(engine="numpy")
    outputs = onnx.network(network, member.encoder.export(x, onnx))
    scores = model.task.export_scores(member.head, outputs, network.output_shape, onnx)
    return onnx.Add(onnx.Mul(onnx.Cast(scores, to=np.float64), member.scale), member.offset)
