"""The model file."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from nntrain.config.plugins import PluginSource, load_plugins, select_plugins
from nntrain.core import tensorfile
from nntrain.core.errors import InputError
from nntrain.core.files import MODEL_FILE, shown
from nntrain.core.machine import thread_count
from nntrain.core.options import Options
from nntrain.core.tensorfile import prefixed, under
from nntrain.core.types import Array, Engine, Shape
from nntrain.data.encoding.columns import ColumnEncoder
from nntrain.data.encoding.scaler import Scaler, SequenceScaler
from nntrain.data.reading.sources import AnySchema
from nntrain.engine.selftest import usable_engine
from nntrain.features import Features
from nntrain.features.backbone import Backbone
from nntrain.features.features import Block
from nntrain.layers import Pretrained
from nntrain.layers.base import Stack
from nntrain.losses import Loss
from nntrain.model.intervals import Intervals
from nntrain.model.member import Member
from nntrain.model.migrations import MIGRATIONS
from nntrain.model.model import Model
from nntrain.model.trends import Trends
from nntrain.network import Network
from nntrain.network.head import Head
from nntrain.network.links import Link
from nntrain.network.planning import plan_stack
from nntrain.tasks import Decision

_ENCODERS: dict[str, Any] = {kind.kind: kind for kind in (Scaler, SequenceScaler, ColumnEncoder)}


class _SavedBackbone(Options):
    layer: Pretrained
    shape: Shape


class _Description(Options):
    plugins: tuple[str, ...]
    data: AnySchema
    stack: Stack
    loss: Annotated[Loss, Loss.field()]
    link: Link | None
    encoder: str
    folds: tuple[int, ...]
    validation_members: tuple[int, ...] = ()
    baseline: tuple[float, ...]
    decision: Decision
    blocks: tuple[Block, ...] = ()
    backbones: tuple[_SavedBackbone, ...] = ()
    backbone_begins_stack: bool = False


def save(model: Model, path: Path) -> None:
    first, features = model.members[0], model.features
    description = _Description.model_construct(
        plugins=model.head.plugin_names(first.encoder.shape),
        data=model.schema,
        stack=model.head.stack,
        loss=model.head.loss,
        link=model.head.link,
        encoder=first.encoder.kind,
        folds=tuple(member.fold for member in model.members),
        validation_members=tuple(member.fold for member in model.validation_members),
        baseline=model.baseline,
        decision=model.decision,
        blocks=tuple(features.blocks),
        backbones=tuple(_SavedBackbone(layer=b.layer, shape=b.shape) for b in features.backbones),
        backbone_begins_stack=features.begins_stack,
    )
    tensors: dict[str, Array] = {}
    for index, backbone in enumerate(features.backbones):
        tensors |= prefixed(f"backbones/{index}", backbone.weights)
    for index, intervals in enumerate(model.intervals):
        tensors |= prefixed(f"intervals/{index}", intervals.tensors())
    if model.background is not None:
        tensors["background"] = model.background
    everyone = [*model.members, *model.validation_members]
    tensors |= prefixed("shared", shared := _shared_weights(everyone))
    for member in everyone:
        weights = member.network.arena.named(member.network.arena.values)
        own = {name: values for name, values in weights.items() if name not in shared}
        tensors |= prefixed(f"{member.fold}/weights", own)
        tensors |= prefixed(f"{member.fold}/encoder", member.encoder.tensors())
        tensors |= prefixed(str(member.fold), {"scale": member.scale, "offset": member.offset})
        if member.trends is not None:
            tensors |= prefixed(f"{member.fold}/trends", member.trends.tensors())
    tensorfile.write(path, "model", description.model_dump(mode="json"), tensors)


def _shared_weights(members: Sequence[Member]) -> dict[str, Array]:
    """The frozen arrays that several members have alike, which are saved once."""
    arenas = [member.network.arena for member in members]
    first, *others = (arena.named(arena.values) for arena in arenas)
    return {
        name: values
        for name, values in first.items()
        if others
        and not arenas[0].entries[name].is_trained
        and all(np.array_equal(values, own[name]) for own in others)
    }


def load(
    run: str | os.PathLike[str],
    plugins: Iterable[PluginSource] = (),
    threads: int | None = None,
    engine: Engine = "fast",
) -> Model:
    """Open a run folder or a model file. `plugins` are files or classes of your own layers."""
    path = Path(run) / MODEL_FILE if Path(run).is_dir() else Path(run)
    offered, engine, threads = load_plugins(plugins), usable_engine(engine), thread_count(threads)
    with tensorfile.reading(path, "model", MIGRATIONS) as (raw, tensors):
        needed = select_plugins(offered, raw["plugins"], shown(path))
        saved = _Description.model_validate(raw, context=needed)
        head = Head(saved.stack, saved.loss, saved.link)
        backbones = []
        for index, backbone in enumerate(saved.backbones):
            weights = under(f"backbones/{index}", tensors)
            _require_weights(path, (backbone.layer,), backbone.shape, weights)
            backbones.append(Backbone(backbone.layer, backbone.shape, weights, threads, engine))
        features = Features(saved.blocks, backbones, saved.backbone_begins_stack)
        plain = (len(saved.data.inputs),) if saved.blocks else saved.data.shape
        members = []
        for fold in (*saved.folds, *saved.validation_members):
            own = under(str(fold), tensors)
            encoder = _ENCODERS[saved.encoder](**under("encoder", own))
            weights = under("weights", own) | under("shared", tensors)
            if not encoder.fits(features.shape(saved.data)):
                raise ValueError("its encoder does not fit its columns")
            trends = Trends(**arrays) if (arrays := under("trends", own)) else None
            if trends is not None and not trends.fits(plain, saved.data.target.width):
                raise ValueError("its trends do not fit its columns")
            _require_weights(path, head.stack, encoder.shape, weights)
            network = Network(
                head.trained(engine),
                encoder.shape,
                threads=threads,
                engine=engine,
                padded=encoder.keeps_padding,
                weights=weights,
            )
            network.arena.fill(network.arena.values, weights)
            members.append(Member(fold, encoder, network, own["scale"], own["offset"], trends))
        if not saved.folds:
            raise ValueError("it has no members")
        members, validation_members = members[: len(saved.folds)], members[len(saved.folds) :]
        parts = saved.baseline, saved.decision, validation_members, features
        found = (
            under(f"intervals/{i}", tensors) for i, _ in enumerate(saved.data.target.numbers())
        )
        intervals = [Intervals(**arrays) for arrays in found if arrays]
        return Model(saved.data, head, members, *parts, intervals, tensors.get("background"))


def _require_weights(path: Path, stack: Stack, shape: Shape, weights: dict[str, Array]) -> None:
    """This comes before a network is built, so that a small file cannot ask for much memory."""
    if plan_stack(stack, shape).parameter_count() > sum(own.size for own in weights.values()):
        raise InputError(
            f"{shown(path)}: its stack needs more weights than it holds. Copy it again, and use "
            "the plugins that it was trained with."
        )
