"""What a finished trial is judged by, and combined by."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nntrain.core.types import Array
from nntrain.model import Model
from nntrain.runs.checkpoint import Snapshot
from nntrain.runs.held_out import HeldOut
from nntrain.tasks.metrics import Metrics
from nntrain.training.experiment import Experiment
from nntrain.training.finishing import finish_model, variant_models

_PARTS = 20


class Scores(NamedTuple):
    rows: Array
    truth: Array
    variants: Array
    """For each variant: see `HeldOut.scores_by_row`."""


class Evidence(NamedTuple):
    validation: Metrics
    jackknife: list[Metrics]
    """The same without each of several parts of the rows, from which its noise follows."""
    scores: Scores


def evidence_of(
    experiment: Experiment, snapshots: Mapping[int, Snapshot], threads: int
) -> Evidence:
    variants = variant_models(experiment, snapshots, threads)
    finished = finish_model(experiment, snapshots, threads, variants=variants)
    assert finished.validation is not None
    assert finished.results is not None
    count = len(finished.results.truth)
    parts = np.random.default_rng(0).permutation(count) % _PARTS
    others = (finished.results.of(parts != part) for part in range(min(_PARTS, count)))
    jackknife = [experiment.task.metrics(own) for own in others if len(own.truth)]
    return Evidence(finished.validation, jackknife, scores_of(experiment, snapshots, variants))


def scores_of(
    experiment: Experiment, snapshots: Mapping[int, Snapshot], variants: Mapping[int, Model]
) -> Scores:
    data = experiment.data
    held_out = HeldOut(data.validation, data.train, experiment.folds, snapshots)
    (rows, *_), scores = zip(*map(held_out.scores_by_row, variants.values()), strict=True)
    return Scores(rows, data.validation.y[rows], np.array(scores))
