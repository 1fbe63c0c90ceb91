"""Putting trained members together, and fitting the decision rule on the rows they held out."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nntrain.core.types import Array
from nntrain.core.wording import listed
from nntrain.model import Model
from nntrain.runs.checkpoint import Snapshot
from nntrain.runs.held_out import HeldOut
from nntrain.tasks.metrics import Metrics
from nntrain.training.experiment import Experiment

_LEAST_GAIN = 0.01
"""A model that removes less than this share of the baseline's error has learned nothing."""


class Finished(NamedTuple):
    model: Model
    validation: Metrics | None = None
    warnings: tuple[str, ...] = ()
    """What the validation metrics might hide."""


def finish_model(
    experiment: Experiment, snapshots: Mapping[int, Snapshot], threads: int
) -> Finished:
    """`snapshots` holds the members that have ended an epoch."""
    options, data = experiment.config.training, experiment.data
    members = [
        experiment.member(fold, threads, own.best) for fold, own in sorted(snapshots.items())
    ]
    refitted = [member for member in members if member.fold >= options.folds]
    model = experiment.model([member for member in members if member.fold < options.folds])
    if sum(snapshots[member.fold].position.finished for member in refitted) == options.folds:
        model = replace(experiment.model(refitted), forerunners=model.members)
    task, decision = model.task, model.decision
    if options.calibrate:
        rows = np.concatenate([experiment.folds[member.fold].train for member in model.members])
        decision = task.calibrate_on_training(decision, data.train.y[rows])
    held_out = HeldOut.of(model, data.validation.x, experiment.folds, snapshots)
    if not len(rows := held_out.rows):
        return Finished(replace(model, decision=decision))
    truth, weights = data.validation.y[rows], data.validation.weights_of(rows)
    if options.calibrate:
        decision = task.calibrate_on_validation(decision, held_out.scores, truth, weights)
    estimates = held_out.estimates(replace(model, decision=decision))
    if isinstance(options.threshold, str):
        decision = task.tune_threshold(decision, estimates, truth, options.threshold)
    model = replace(model, decision=decision)
    warnings = (
        *task.describe_rare_classes(task.results(truth, estimates, decision)),
        *_uselessness(model, truth, estimates),
    )
    return Finished(model, task.metrics(truth, estimates, decision), warnings)


def _uselessness(model: Model, truth: Array, estimates: Array) -> list[str]:
    task, baseline = model.task, np.broadcast_to(model.baseline, estimates.shape)
    if task.error(truth, estimates) <= (1 - _LEAST_GAIN) * task.error(truth, baseline):
        return []
    line = (
        "On validation rows, the model is no better than always answering "
        f"{task.describe_baseline(model.baseline)}."
    )
    if left_out := [column.name for column in model.schema.all_columns if column.is_too_varied]:
        line += f" It could not use {listed(left_out, 6)}: check their kinds, or set data.columns."
    return [line]
