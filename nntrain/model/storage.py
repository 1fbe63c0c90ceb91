"""The model file."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from nntrain.config.plugins import PluginSource, load_plugins, select_plugins
from nntrain.core import tensorfile
from nntrain.core.errors import InputError
from nntrain.core.files import MODEL_FILE, shown
from nntrain.core.machine import thread_count
from nntrain.core.options import Options
from nntrain.core.tensorfile import prefixed, under
from nntrain.core.types import Array, Engine
from nntrain.data.encoding.columns import ColumnEncoder
from nntrain.data.encoding.scaler import Scaler, SequenceScaler
from nntrain.data.reading.sources import AnySchema
from nntrain.engine.selftest import usable_engine
from nntrain.layers.base import Stack
from nntrain.losses import Loss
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


def save(model: Model, path: Path) -> None:
    first = model.members[0]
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
    )
    tensors: dict[str, Array] = {}
    for member in (*model.members, *model.validation_members):
        arena = member.network.arena
        tensors |= prefixed(f"{member.fold}/weights", arena.named(arena.values))
        tensors |= prefixed(f"{member.fold}/encoder", member.encoder.tensors())
        tensors |= prefixed(str(member.fold), {"scale": member.scale, "offset": member.offset})
        if member.trends is not None:
            tensors |= prefixed(f"{member.fold}/trends", member.trends.tensors())
    tensorfile.write(path, "model", description.model_dump(mode="json"), tensors)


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
        members = []
        for fold in (*saved.folds, *saved.validation_members):
            own = under(str(fold), tensors)
            encoder = _ENCODERS[saved.encoder](**under("encoder", own))
            weights = under("weights", own)
            if not encoder.fits(saved.data.shape):
                raise ValueError("its encoder does not fit its columns")
            trends = Trends(**arrays) if (arrays := under("trends", own)) else None
            if trends is not None and not trends.fits(saved.data.shape, saved.data.target.width):
                raise ValueError("its trends do not fit its columns")
            planned = plan_stack(head.stack, encoder.shape).parameter_count()
            if planned > sum(weight.size for weight in weights.values()):
                raise InputError(
                    f"{shown(path)}: its stack needs more weights than it holds. Copy it again, "
                    "and use the plugins that it was trained with."
                )
            network = Network(
                head.trained(engine),
                encoder.shape,
                threads=threads,
                engine=engine,
                padded=encoder.keeps_padding,
            )
            network.arena.fill(network.arena.values, weights)
            members.append(Member(fold, encoder, network, own["scale"], own["offset"], trends))
        if not saved.folds:
            raise ValueError("it has no members")
        members, validation_members = members[: len(saved.folds)], members[len(saved.folds) :]
        return Model(saved.data, head, members, saved.baseline, saved.decision, validation_members)
