"""Scoring a model on named data, or on its run's test or validation rows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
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
from nntrain.data.dataset import Dataset, subsample
from nntrain.data.options import Source
from nntrain.data.sentinels import refuse_sentinel
from nntrain.evaluation.evaluation import Evaluation
from nntrain.model import Model
from nntrain.runs.checkpoint import Checkpoint
from nntrain.runs.data import folds_of, read_data, with_repeats
from nntrain.runs.folder import Run
from nntrain.runs.held_out import HeldOut
from nntrain.tasks import Results

_SAMPLE_BYTES = 1 << 26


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
    checkpoint = Checkpoint.load(run.checkpoint)
    origin = checkpoint.origin
    if checkpoint.state != "finished":
        notices.warning(f"{run} has not finished training. This is its best model so far.")
    document = origin.applied_to(Document.read(run.config))
    config = document.validate(select_plugins(plugins, origin.plugins, str(run)), data_exists=False)
    if config.data.test is not None:
        return _on_source(
            model, config.data.test, "test data ", {**config.data.reading(), **(reading or {})}
        )
    if not config.data.validation:
        raise InputError(f"{run}: has no test data or validation rows. Name the data to score.")
    with document.locating():
        read = read_data(config, plugins)
    fix = "Its validation rows are no longer known. Name the data to score."
    read.require_unchanged(origin.fingerprints, config.data, fix)
    folds = with_repeats(folds_of(config, read), config, read)
    memory_mb = config.data.memory_mb
    validation = model.features.applied(model.schema, read.validation, memory_mb, remember=True)
    held_out = HeldOut(validation, read.train, folds, checkpoint.members, checkpoint.cross_fitted)
    rows = held_out.rows(model)
    sample = subsample(np.arange(len(rows)), _sample_size(validation.x))
    sample_folds = [
        replace(fold, validation=np.flatnonzero(np.isin(rows[sample], fold.validation)))
        for fold in folds
    ]
    shown_rows, subject = validation.take(rows[sample]), "validation rows"
    if config.training.folds > 1:
        subject += ", each scored by the member that held it out"

    def identify(positions: Array) -> list[dict[str, str]]:
        if read.validation is not read.train:  # Some of the file's rows may have been left out.
            return [{} for _ in positions]
        return model.schema.identified(config.data.train, config.data.reading(), rows[positions])

    return Evaluation(
        model,
        subject,
        held_out.results(model),
        sample,
        shown_rows.x,
        lambda x: HeldOut(Dataset(x, shown_rows.y), read.train, sample_folds, {}).results(model),
        shown_rows.contents,
        identify,
    )


def _on_source(model: Model, source: Source, role: str, reading: Mapping[str, Any]) -> Evaluation:
    parts = []
    rng = np.random.default_rng(0)
    rows, draws, total = np.empty(0, int), np.empty(0), 0
    sample: Dataset | None = None
    for chunk in model.chunks(source, labelled=True, reading=reading):
        parts.append(model.results(chunk.x, chunk.y))
        # Keeping the rows with the lowest random draws gives a uniform sample in bounded memory.
        rows = np.append(rows, total + np.arange(len(chunk)))
        draws = np.append(draws, rng.random(len(chunk)))
        sample = chunk if sample is None else Dataset.joined([sample, chunk])
        if len(sample) > (size := _sample_size(sample.x)):
            kept = np.sort(np.argpartition(draws, size)[:size])
            rows, draws, sample = rows[kept], draws[kept], sample.take(kept)
        total += len(chunk)
    if sample is None:
        raise InputError(f"{source}: has no rows with a target. Add some, or use predict.")
    results = Results.joined(parts)
    truth = results.truth
    model.schema.require_known_targets(truth, source, reading)
    if model.task.cells == "numbers" and model.schema.suspects_gap_codes(reading):
        refuse_sentinel(truth[:, 0], str(source), "the target", "give --set data.missing=[{}]")
    if unknown := int(np.sum(~model.task.known(truth))):
        notices.warning(
            f"{source}: {counted(unknown, 'row')} of classes not in training count as wrong."
        )
    return Evaluation(
        model,
        f"{role}{source}",
        results,
        rows,
        sample.x,
        lambda x: model.results(x, truth[rows]),
        sample.contents,
        partial(model.schema.identified, source, reading),
        (source, reading),
    )


def _sample_size(x: Array) -> int:
    return int(min(20_000, max(100, _SAMPLE_BYTES // x[0].nbytes)))
