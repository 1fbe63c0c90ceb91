"""Scoring a model on named data, or on its run's test or validation rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nntrain.config import Document
from nntrain.config.plugins import Plugins, select_plugins
from nntrain.core.errors import InputError
from nntrain.core.files import shown
from nntrain.core.notices import notices
from nntrain.core.types import Array
from nntrain.core.wording import counted
from nntrain.data.encoding.base import thinned
from nntrain.data.options import Source
from nntrain.experiment import Data
from nntrain.model import Decision, Model
from nntrain.runs.checkpoint import Checkpoint
from nntrain.runs.folder import Run
from nntrain.tasks.metrics import Metrics

_SAMPLE_BYTES = 1 << 26


@dataclass(frozen=True)
class Evaluation:
    model: Model
    subject: str
    """Which rows were scored, in words."""
    truth: Array
    estimates: Array
    rows: Array
    """Some of the scored rows, as positions in `truth`: all, unless there are very many."""
    x: Array
    """Those rows as read."""
    estimate: Callable[[Array], Array]
    """Scores an altered copy of `x` in the same way."""

    @cached_property
    def metrics(self) -> Metrics:
        return self.model.metrics(self.truth, self.estimates)

    @cached_property
    def baseline(self) -> Metrics:
        """The metrics of always giving the training rows' commonest class, or their mean."""
        constant = np.broadcast_to(self.model.baseline, self.estimates.shape)
        return replace(self.model, decision=Decision()).metrics(self.truth, constant)

    @cached_property
    def predicted(self) -> Array:
        return self.model.choose(self.estimates)

    def class_names(self) -> list[str]:
        names = list(self.model.schema.target.classes or ())
        return names + ["(not in training)"] * bool(self.truth.max() == len(names))

    def confusion(self) -> Array:
        """Rows are true classes, and columns predicted ones."""
        size = len(self.class_names())
        return np.bincount(self.truth * size + self.predicted, minlength=size**2).reshape(
            size, size
        )


def evaluate(
    model: Model,
    path: Path,
    data: Any = None,
    plugins: Plugins = (),
    reading: Mapping[str, Any] | None = None,
) -> Evaluation:
    """Score `data` or, without any, what the run at `path` set aside."""
    if data is not None:
        return _on_source(model, Source.of(data), "", reading or {})
    run = Run.at(path)
    if not run.config.is_file() or not run.model.is_file() or path not in (run.folder, run.model):
        raise InputError(f"{shown(path)}: is not in its run folder. Name the data to score.")
    origin = Checkpoint.load(run.checkpoint).origin
    document = Document.read(run.config)
    config = document.validate(select_plugins(plugins, origin.plugins, str(run)), data_exists=False)
    if config.data.test is not None:
        return _on_source(
            model, config.data.test, "test data ", {**config.data.reading(), **(reading or {})}
        )
    if not config.data.validation:
        raise InputError(f"{run}: has no test data or validation rows. Name the data to score.")
    with document.locating():
        read = Data.read(config, plugins)
    fix = "Its validation rows are no longer known. Name the data to score."
    read.require_unchanged(origin.fingerprints, config.data, fix)
    folds = read.folds(config)
    rows, scores = model.held_out_scores(read.validation.x, folds)
    sample = thinned(np.arange(len(rows)), _room(read.validation.x))
    sample_folds = [
        replace(fold, validation=np.flatnonzero(np.isin(rows[sample], fold.validation)))
        for fold in folds
    ]
    subject = "validation rows" + ", each scored by the member that held it out" * (len(folds) > 1)
    return Evaluation(
        model,
        subject,
        read.validation.y[rows],
        model.finish(scores),
        sample,
        read.validation.x[rows[sample]],
        lambda x: model.finish(model.held_out_scores(x, sample_folds)[1]),
    )


def _on_source(model: Model, source: Source, role: str, reading: Mapping[str, Any]) -> Evaluation:
    truths, estimates = [], []
    rng = np.random.default_rng(0)
    rows, lots, x, total = np.empty(0, int), np.empty(0), None, 0
    for chunk in model.chunks(source, labelled=True, reading=reading):
        truths.append(chunk.y)
        estimates.append(model.estimate(chunk.x))
        # Keep the rows with the lowest lots: an even sample, in bounded memory.
        rows, lots = (
            np.append(rows, total + np.arange(len(chunk))),
            np.append(lots, rng.random(len(chunk))),
        )
        x = chunk.x if x is None else np.concatenate([x, chunk.x])
        if len(x) > (room := _room(x)):
            kept = np.sort(np.argpartition(lots, room)[:room])
            rows, lots, x = rows[kept], lots[kept], x[kept]
        total += len(chunk)
    if x is None:
        raise InputError(f"{source}: has no rows with a target. Add some, or use predict.")
    truth, target = np.concatenate(truths), model.schema.target
    if target.classes is not None and (unknown := int(np.sum(truth == target.width))):
        notices.warning(
            f"{source}: {counted(unknown, 'row')} of classes not in training count as wrong."
        )
    return Evaluation(
        model, f"{role}{source}", truth, np.concatenate(estimates), rows, x, model.estimate
    )


def _room(x: Array) -> int:
    return int(min(20_000, max(100, _SAMPLE_BYTES // x[0].nbytes)))
