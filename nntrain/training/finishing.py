"""Putting trained members together, and fitting the decision rule on the rows they held out."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nntrain.config.sections import Variant
from nntrain.core.errors import InputError
from nntrain.core.wording import listed, quoted
from nntrain.model import Model
from nntrain.model.member import by_fold
from nntrain.model.reasons import background_of
from nntrain.runs.checkpoint import RowScores, Snapshot
from nntrain.runs.held_out import HeldOut
from nntrain.tasks import Results
from nntrain.tasks.metrics import Metrics
from nntrain.training.experiment import Experiment
from nntrain.training.interval_fitting import fit_intervals
from nntrain.training.selection import Selection

_LEAST_GAIN = 0.01
"""A model that removes less than this share of the baseline's error has learned nothing."""


class Finished(NamedTuple):
    model: Model
    validation: Metrics | None = None
    warnings: tuple[str, ...] = ()
    """What the validation metrics might hide."""
    results: Results | None = None
    cross_fitted: RowScores | None = None
    """What gave those results, if the members' own scores did not: see `HeldOut`."""


def finish_model(
    experiment: Experiment,
    snapshots: Mapping[int, Snapshot],
    threads: int,
    cross_fitted: RowScores | None = None,
    variants: Mapping[int, Model] | None = None,
) -> Finished:
    """`snapshots` holds the members that have ended an epoch. `cross_fitted` comes from whoever
    chose the ensemble among more candidates than it has. `variants` saves building them again.
    """
    options, data = experiment.config.training, experiment.data
    held_out = HeldOut(data.validation, data.train, experiment.folds, snapshots)
    variants = variants or variant_models(experiment, snapshots, threads)
    model = next(iter(variants.values()))
    if len(experiment.variants) > 1 or cross_fitted is not None:
        model, cross_fitted = _ensemble(experiment, variants, held_out, cross_fitted)
    task, decision = model.task, model.decision
    if options.calibrate:
        rows = np.concatenate([experiment.folds[fold].train for fold in by_fold(model.members)])
        decision = task.calibrate_on_training(decision, data.train.targets_to_fit(rows))
    background = background_of(model, data.train) if model.has_columns else None
    model = replace(model, decision=decision, background=background)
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
    decision = task.with_curve(decision, results.of(counted) if task.answers == 1 else results)
    wanted = options.threshold or (task.default_threshold if options.calibrate else None)
    notes = []
    if isinstance(wanted, str):
        try:
            decision = task.with_threshold(decision, wanted)
        except InputError as error:  # The model is still worth keeping.
            notes.append(f"{error} Until then, the threshold stays at its default.")
        results = held_out.results(replace(model, decision=decision))
    intervals = fit_intervals(model, held_out, rows[counted], results.of(counted))
    model = replace(model, decision=decision, intervals=intervals)
    if cross_fitted is not None:
        results = replace(held_out, cross_fitted=cross_fitted).results(model)
    warnings = *notes, *task.describe_rare_classes(results), *_uselessness(model, results)
    return Finished(model, task.metrics(results), warnings, results, cross_fitted)


def variant_models(
    experiment: Experiment, snapshots: Mapping[int, Snapshot], threads: int
) -> dict[int, Model]:
    """Each variant that has all its folds. If a run was stopped before any had, the first."""
    folds: dict[int, dict[int, Snapshot]] = {}
    for number, snapshot in sorted(snapshots.items()):
        index, fold = experiment.located(number)
        folds.setdefault(index, {})[fold] = snapshot
    size, models = experiment.size, {}
    kept = [index for index, own in folds.items() if len(own) >= size] or [min(folds)]
    refits = [own for index in kept for own in folds[index].values() if own.position.refit]
    is_refitted = sum(own.position.finished for own in refits) == size * len(kept)
    for index in kept:
        variant = experiment.variants[index]
        members = [
            replace(variant.member(fold, threads, own.best), variant=index)
            for fold, own in folds[index].items()
        ]
        models[index] = variant.model(members[:size])
        if is_refitted:
            models[index] = replace(
                variant.model(members[size:]), validation_members=members[:size]
            )
    return models


def _ensemble(
    experiment: Experiment,
    variants: Mapping[int, Model],
    held_out: HeldOut,
    cross_fitted: RowScores | None,
) -> tuple[Model, RowScores | None]:
    """Weights suit the rows that chose them, and written weights may have been chosen on these very
    rows. So cross-fitted scores judge the ensemble, unless they are the more flattering.
    """
    written, models = experiment.config.ensemble or (Variant(),), list(variants.values())
    weights = np.array([written[index].weight or 1 for index in variants])
    if len(held_out.rows(models[0])):
        scored = [held_out.scores_by_row(model) for model in models]
        selection = Selection(experiment, scored[0].rows)
        for _, scores in scored:
            selection.add(scores)
        chosen = selection.choose()
        if written[0].weight is None:
            weights = chosen.weights
        if cross_fitted is None:
            cross_fitted = chosen.cross_fitted
        fitted = selection.losses(selection.combined(weights / weights.sum())).sum()
        if selection.losses(cross_fitted.scores).sum() <= fitted:
            cross_fitted = None
    kept = [(model, float(weight)) for model, weight in zip(models, weights, strict=True) if weight]
    members, validation_members = (
        [replace(own, weight=weight) for model, weight in kept for own in getattr(model, name)]
        for name in ("members", "validation_members")
    )
    return replace(models[0], members=members, validation_members=validation_members), cross_fitted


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
