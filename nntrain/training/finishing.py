"""Putting trained members together, and fitting the decision rule on the rows they held out."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.wording import listed, quoted
from nntrain.model import Model
from nntrain.model.reasons import background_of
from nntrain.runs.checkpoint import Snapshot
from nntrain.runs.held_out import HeldOut
from nntrain.tasks import Results
from nntrain.tasks.metrics import Metrics
from nntrain.training.experiment import Experiment
from nntrain.training.interval_fitting import fit_intervals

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
    refitted = [own for own in members if experiment.folds[own.fold].repeats is not None]
    model = experiment.model(members[: len(members) - len(refitted)])
    if sum(snapshots[member.fold].position.finished for member in refitted) == options.folds:
        model = replace(experiment.model(refitted), validation_members=model.members)
    task, decision = model.task, model.decision
    if options.calibrate:
        rows = np.concatenate([experiment.folds[member.fold].train for member in model.members])
        decision = task.calibrate_on_training(decision, data.train.targets_to_fit(rows))
    background = background_of(model, data.train) if model.has_columns else None
    model = replace(model, decision=decision, background=background)
    held_out = HeldOut(data.validation, data.train, experiment.folds, snapshots)
    if not len(held_out.rows(model)):
        return Finished(model)
    if options.calibrate:
        rows, scores = held_out.some_scores(model)
        truth, weights = data.validation.y[rows], data.validation.weights_of(rows)
        shares = None if experiment.config.data.legacy else np.array(model.baseline)
        decision = task.calibrate_on_validation(decision, scores, truth, weights, shares)
        model = replace(model, decision=decision)
    results = held_out.results(model)
    rows = held_out.rows(model)
    counted = np.flatnonzero(data.validation.weights_of(rows))  # A weight of 0 means absent.
    if task.answers == 1:
        decision = task.with_curve(decision, results.of(counted))
    wanted = options.threshold or (task.default_threshold if options.calibrate else None)
    notes = []
    if isinstance(wanted, str):
        try:
            decision = task.with_threshold(decision, wanted)
        except InputError as error:  # The model is still worth keeping.
            notes.append(f"{error} Until then, the threshold is 0.5.")
        results = held_out.results(replace(model, decision=decision))
    intervals = fit_intervals(model, held_out, rows[counted], results.of(counted))
    model = replace(model, decision=decision, intervals=intervals)
    warnings = *notes, *task.describe_rare_classes(results), *_uselessness(model, results)
    return Finished(model, task.metrics(results), warnings)


def _uselessness(model: Model, results: Results) -> Iterator[str]:
    both = results, model.baseline_results(results.truth)
    parts = list(zip(*(model.task.parts_of(own, model.decision) for own in both), strict=True))
    for (task, own, _), (_, baseline, _) in parts:
        if task.error(own) <= (1 - _LEAST_GAIN) * task.error(baseline):
            continue
        subject = f"for {quoted(task.name)} " if len(parts) > 1 else ""
        answer = task.describe_baseline(
            baseline.estimates[0].tolist() if subject else model.baseline
        )
        line = (
            f"On validation rows, the model {subject}is no better than always answering {answer}."
        )
        if left_out := [column.name for column in model.schema.all_columns if column.is_too_varied]:
            line += (
                f" It could not use {listed(left_out, 6)}: check their kinds, or set data.columns."
            )
        yield line
