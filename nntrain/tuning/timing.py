"""Keeping to a budget of time: the clock, and how long work will take."""

import math
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

from nntrain.core.errors import InputError
from nntrain.data.dataset import subsample
from nntrain.training.experiment import Experiment
from nntrain.training.jobs import local_threads
from nntrain.training.members import train_member
from nntrain.training.observers import Supervisor

_MOST_MINUTES = 60 * 24 * 30
_MEASURED_SECONDS = 0.2
_FORWARD_SHARE = 1 / 3
"""Of a training step's time."""
_FEWEST_EPOCHS = 8
"""Shortened training has at least this many, so that there is soon a model to keep."""


@dataclass
class Clock:
    seconds: float
    began: float

    @staticmethod
    def of(minutes: float, began: float) -> Clock:
        if not isinstance(minutes, int | float | np.number) or not 0 < minutes <= _MOST_MINUTES:
            raise InputError(
                f"The minutes must be above 0 and at most {_MOST_MINUTES:,}, not {minutes!r}."
            )
        return Clock(60 * float(minutes), began)

    @property
    def spent(self) -> float:
        return perf_counter() - self.began

    @property
    def left(self) -> float:
        return self.seconds - self.spent

    @property
    def least(self) -> float:
        """The first trial gets this long even if reading took all the time, so that it learns."""
        return max(1.0, 0.2 * self.seconds)


class _Stopwatch(Supervisor):
    """It starts at the first report, as the first step loads the kernels."""

    def __init__(self) -> None:
        self.began: float | None = None
        self.seconds, self.rows = 0.0, 0

    def advanced(self, member: int, epochs: float, rows: int) -> None:
        if self.began is None:
            self.began = perf_counter()
        else:
            self.seconds, self.rows = perf_counter() - self.began, self.rows + rows
        self.stopping = self.seconds > _MEASURED_SECONDS


def training_seconds(experiment: Experiment, threads: int, workers: int) -> float:
    """If no member stops early. It is measured by training for a moment, on as many threads."""
    at_once = min(workers, experiment.size) if experiment.trains_side_by_side else 1
    watches = [_Stopwatch() for _ in range(min(at_once, threads))]
    with local_threads(len(watches)) as pool:
        jobs = [
            pool.executor.submit(train_member, experiment, fold, threads, {}, watch)
            for fold, watch in enumerate(watches)
        ]
        (snapshot, _), *_ = [job.result() for job in jobs]
    each_row = max(own.seconds / max(own.rows, 1) for own in watches)
    rows = float(_steps_in_an_epoch(experiment) * experiment.batch_rows)
    if len(snapshot.position.history) < 2:  # No validation was timed.
        rows += _FORWARD_SHARE * len(experiment.folds[0].validation)
    rounds = math.ceil(experiment.size / at_once) * len(experiment.folds) / experiment.size
    return each_row * rows * experiment.config.training.epochs * rounds


def scaled_training(experiment: Experiment, factor: float) -> dict[str, Any]:
    """The settings that make training `factor` times as long."""
    steps = _steps_in_an_epoch(experiment)
    epochs = factor * experiment.config.training.epochs
    if epochs >= _FEWEST_EPOCHS:
        return {"training.epochs": int(epochs)}
    shorter = max(1, int(steps * epochs / _FEWEST_EPOCHS))
    return {"training.epochs": _FEWEST_EPOCHS, "training.steps_per_epoch": shorter}


def with_length(experiment: Experiment, scaled: dict[str, Any]) -> Experiment:
    """Apply what `scaled_training` gives. Nothing that was fitted depends on it."""
    changes = {key.removeprefix("training."): value for key, value in scaled.items()}
    training = experiment.config.training.model_copy(update=changes)
    return replace(experiment, config=experiment.config.model_copy(update={"training": training}))


def encoding_seconds(experiment: Experiment) -> float:
    """For the features of all rows, if none were cached. It is measured on a sample."""
    features, read = experiment.data.features, experiment.data.as_read
    rows, count = np.arange(len(read.train)), 4
    total = len(rows) + (0 if read.validation is read.train else len(read.validation))
    while True:
        began, sample = perf_counter(), subsample(rows, count)
        features.applied(read.schema, read.train.take(sample))
        seconds, count = perf_counter() - began, 2 * count
        if seconds > 2 * _MEASURED_SECONDS or len(sample) == len(rows):
            return seconds * total / len(sample)


def _steps_in_an_epoch(experiment: Experiment) -> float:
    steps = max(len(fold.train) for fold in experiment.folds) / experiment.batch_rows
    return min(steps, experiment.config.training.steps_per_epoch or math.inf)
