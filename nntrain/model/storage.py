"""The model file."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import PositiveFloat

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
from nntrain.model.member import Member, by_fold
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


class _SavedVariant(Options):
    stack: Stack
    loss: Annotated[Loss, Loss.field()]
    link: Link | None
    encoder: str
    variant: int = 0
    weight: PositiveFloat = 1.0


class _Description(_SavedVariant):
    """It describes the first variant, and lists any others."""

    other_variants: tuple[_SavedVariant, ...] = ()
    plugins: tuple[str, ...]
    data: AnySchema
    folds: tuple[int, ...]
    validation_members: tuple[int, ...] = ()
    baseline: tuple[float, ...]
    decision: Decision
    blocks: tuple[Block, ...] = ()
    backbones: tuple[_SavedBackbone, ...] = ()
    backbone_begins_stack: bool = False


def save(model: Model, path: Path) -> None:
    (first, *others), features = model.variants, model.features
    plugins = (own.head.plugin_names(own.encoder.shape) for own in model.variants)
    description = _Description.model_construct(
        **_variant_of(first),
        other_variants=tuple(_SavedVariant.model_construct(**_variant_of(own)) for own in others),
        plugins=tuple(sorted(set().union(*plugins))),
        data=model.schema,
        folds=tuple(by_fold(model.members)),
        validation_members=tuple(by_fold(model.validation_members)),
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
        prefix = _prefix(member.variant, member.fold)
        tensors |= prefixed(f"{prefix}/weights", own)
        tensors |= prefixed(f"{prefix}/encoder", member.encoder.tensors())
        tensors |= prefixed(prefix, {"scale": member.scale, "offset": member.offset})
        if member.trends is not None:
            tensors |= prefixed(f"{prefix}/trends", member.trends.tensors())
    tensorfile.write(path, "model", description.model_dump(mode="json"), tensors)


def _variant_of(member: Member) -> dict[str, Any]:
    head = {"stack": member.head.stack, "loss": member.head.loss, "link": member.head.link}
    own = {"encoder": member.encoder.kind, "variant": member.variant, "weight": member.weight}
    return head | own


def _prefix(variant: int, fold: int) -> str:
    return f"{variant}.{fold}" if variant else str(fold)


def _shared_weights(members: Sequence[Member]) -> dict[str, Array]:
    """The frozen arrays that several members have alike, which are saved once."""
    arenas = [member.network.arena for member in members]
    first, *others = (arena.named(arena.values) for arena in arenas)
    return {
        name: values
        for name, values in first.items()
        if others
        and not arenas[0].entries[name].is_trained
        and all(name in own and np.array_equal(values, own[name]) for own in others)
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
        backbones = []
        for index, backbone in enumerate(saved.backbones):
            weights = under(f"backbones/{index}", tensors)
            _require_weights(path, (backbone.layer,), backbone.shape, weights)
            backbones.append(Backbone(backbone.layer, backbone.shape, weights, threads, engine))
        features = Features(saved.blocks, backbones, saved.backbone_begins_stack)
        plain = (len(saved.data.inputs),) if saved.blocks else saved.data.shape

        def member(variant: _SavedVariant, fold: int) -> Member:
            head = Head(variant.stack, variant.loss, variant.link)
            own = under(_prefix(variant.variant, fold), tensors)
            encoder = _ENCODERS[variant.encoder](**under("encoder", own))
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
            fitted = encoder, network, own["scale"], own["offset"], trends
            return Member(fold, head, *fitted, variant.variant, variant.weight)

        if not saved.folds:
            raise ValueError("it has no members")
        members, validation_members = (
            [member(variant, fold) for variant in (saved, *saved.other_variants) for fold in folds]
            for folds in (saved.folds, saved.validation_members)
        )
        parts = saved.baseline, saved.decision, validation_members, features
        found = (
            under(f"intervals/{i}", tensors) for i, _ in enumerate(saved.data.target.numbers())
        )
        intervals = [Intervals(**arrays) for arrays in found if arrays]
        return Model(saved.data, members, *parts, intervals, tensors.get("background"))


def _require_weights(path: Path, stack: Stack, shape: Shape, weights: dict[str, Array]) -> None:
    """This comes before a network is built, so that a small file cannot ask for much memory."""
    if plan_stack(stack, shape).parameter_count() > sum(own.size for own in weights.values()):
        raise InputError(
            f"{shown(path)}: its stack needs more weights than it holds. Copy it again, and use "
            "the plugins that it was trained with."
        )
