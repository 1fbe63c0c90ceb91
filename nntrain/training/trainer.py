"""The training loop of one member."""

import math
from itertools import pairwise
from time import perf_counter

import numpy as np

from nntrain.core.errors import JobError
from nntrain.core.tensorfile import prefixed, under
from nntrain.core.types import Array
from nntrain.data.splits import shuffled
from nntrain.engine.threads import single_threaded_blas
from nntrain.network.buffers import Batch
from nntrain.runs.checkpoint import Position, Snapshot
from nntrain.runs.folder import EpochRecord
from nntrain.training.experiment import Experiment
from nntrain.training.learner import Learner
from nntrain.training.observers import Supervisor
from nntrain.training.validation import Validator

_POLL_SECONDS = 0.1
_UNEVEN_BATCHES = 2
"""Only this many batches, at the end of an epoch, can differ in size."""
_SETTLING_STEPS = 50
"""In epochs with fewer steps, running statistics lag the weights, and are measured afresh."""
_SETTLING_BATCHES, _SETTLING_ROWS = 8, 512
"""Measuring takes at least this many of each. Doubling them changed the loss by under 1%."""


class DivergedError(JobError):
    pass


class Trainer:
    def __init__(
        self,
        experiment: Experiment,
        fold: int,
        threads: int,
        start: Snapshot | None = None,
        original: Position | None = None,
    ) -> None:
        """A member that repeats an `original` follows its schedule, and ends at its best epoch."""
        self.experiment, self.fold = experiment, fold
        self.options = experiment.config.training
        self.original = original
        self.last_epoch = (original.best_epoch if original else None) or self.options.epochs
        self.rows = experiment.folds[fold]
        self.bounds = batch_bounds(len(self.rows.train), self.options.batch_size)
        del self.bounds[self.options.steps_per_epoch or len(self.bounds) :]
        self.learner = Learner(experiment, fold, threads, len(self.bounds))
        self.validator = Validator(self.learner)
        self.network, self.update = self.learner.network, self.learner.update
        self.arena = arena = self.network.arena
        self._steps_per_poll = 1
        self.best = np.zeros_like(arena.values)
        self.arrays = {"best": self.best, "weights": arena.values, **self.update.moments}
        """Everything that a snapshot holds."""
        if self.update.average is not None:
            self.arrays["average"] = self.update.average

        position = start.position if start else Position()
        self.history, self.best_epoch = list(position.history), position.best_epoch
        self.step, self.loss_sum, self.seconds = position.step, position.loss_sum, position.seconds
        if start is not None:
            self.network.rng.bit_generator.state = position.rng  # type: ignore[assignment]
            for name, flat in self.arrays.items():
                arena.fill(flat, under(name, start.tensors))
            for name, array in self.validator.arrays.items():
                array[...] = start.tensors[f"validation/{name}"]

    def run(self, supervisor: Supervisor) -> Snapshot:
        """Train to the end, or until the supervisor says stop."""
        with single_threaded_blas(), np.errstate(all="ignore"):
            while not self.finished and not supervisor.stopping:
                if self._train_epoch(supervisor):
                    supervisor.epoch_ended(self.history[-1])
        return self.snapshot()

    @property
    def finished(self) -> bool:
        waited = len(self.history) - (self.best_epoch or 0)
        return len(self.history) >= self.last_epoch or waited == self.options.patience

    def snapshot(self) -> Snapshot:
        position = Position(
            history=tuple(self.history),
            best_epoch=self.best_epoch,
            finished=self.finished,
            refit=self.original is not None,
            step=self.step,
            loss_sum=self.loss_sum if math.isfinite(self.loss_sum) else 0,
            seconds=self.seconds,
            rng=dict(self.network.rng.bit_generator.state),
        )
        tensors = {f"validation/{name}": own.copy() for name, own in self.validator.arrays.items()}
        for name in ["best"] if self.finished else self.arrays:
            tensors |= prefixed(name, self.arena.named(self.arrays[name].copy()))
        return Snapshot(position, tensors)

    def _train_epoch(self, supervisor: Supervisor) -> bool:
        """Return False if the epoch was stopped part of the way through."""
        began = polled = perf_counter()
        began -= self.seconds
        config, data, epoch = self.experiment.config, self.experiment.data.train, len(self.history)
        rng = np.random.default_rng([self.options.seed, 2, self.fold, epoch])
        order = data.batch_order(shuffled(self.rows.train, rng, data.x, config.data.memory_mb), rng)
        history = self.original.history[:epoch] if self.original else self.history
        losses = [line.get("validation_loss", line["train_loss"]) for line in history]
        total = len(self.bounds)
        factors = config.schedule.factors(losses, total, self.options.epochs)
        settings = self.update.settings(epoch * total + 1, factors)
        reported = self.bounds[self.step][0]
        while self.step < total:
            stop = self._train_until_poll(order, settings)
            if (now := perf_counter()) - polled > _POLL_SECONDS and self.step < total:
                supervisor.advanced(self.fold, epoch + self.step / total, stop - reported)
                polled, reported, self.seconds = now, stop, now - began
                if supervisor.stopping:
                    return False
                if supervisor.wants_snapshot(self.fold):
                    supervisor.keep(self.fold, self.snapshot())

        record: EpochRecord = {"epoch": epoch + 1}
        if self.experiment.size > 1:
            record["member"] = self.fold
        record |= {"seconds": 0, "train_loss": self.loss_sum / self.bounds[-1][1]}
        record["lr"] = config.optimizer.lr * float(factors[-1])
        self._keep_if_best(record, order)
        record["seconds"] = perf_counter() - began
        self.history.append(record)
        self.step, self.loss_sum, self.seconds = 0, 0.0, 0.0
        supervisor.advanced(
            self.fold, self.options.epochs if self.finished else epoch + 1, stop - reported
        )
        if not self.finished and supervisor.wants_snapshot(self.fold):
            supervisor.keep(self.fold, self.snapshot())
        return True

    def _train_until_poll(self, order: Array, settings: Array) -> int:
        """Take steps until about the next poll, and return how many rows are done.

        How the steps are grouped changes no result.
        """
        began, (start, stop) = perf_counter(), self.bounds[self.step]
        steps = self.learner.steps_of(stop - start)
        even = len(self.bounds) - _UNEVEN_BATCHES - self.step
        count = max(1, min(self._steps_per_poll, steps.capacity, even))
        stop = start + count * steps.size
        rows = order[start:stop].astype(np.intp)
        for loss in self.learner.take(steps, rows, settings[self.step : self.step + count]):
            if not math.isfinite(loss):
                raise self._divergence(f"the loss became {loss}", steps.batch)
            self.loss_sum += loss * steps.size
            self.step += 1
        self._steps_per_poll = int(count * _POLL_SECONDS / max(perf_counter() - began, 1e-6))
        return stop

    def _keep_if_best(self, record: EpochRecord, order: Array) -> None:
        """Score the weights that would be kept, and keep them if they are the best so far."""
        values = self.arena.values
        live = values.copy() if self.options.average else None
        try:
            if live is not None:
                self.update.weights[...] = self.update.average
            if len(self.arena.state()) and (live is not None or len(self.bounds) < _SETTLING_STEPS):
                self.learner.remeasure_batch_norms(self._first_batches(order))
            if not np.isfinite(values).all():
                raise self._divergence("the weights stopped being finite")
            record |= self.validator.scores()
            if not math.isfinite(loss := record.get("validation_loss", 0)):
                raise self._divergence(f"the validation loss became {loss}")
            if self.best_epoch is None or self.validator.is_better(
                record, self.history[self.best_epoch - 1]
            ):
                self.best_epoch = record["epoch"]
                self.best[...] = values
        finally:
            if live is not None:
                values[...] = live

    def _first_batches(self, order: Array) -> list[Array]:
        count = max(_SETTLING_BATCHES, _SETTLING_ROWS // self.options.batch_size)
        return [order[start:stop] for start, stop in self.bounds[:count]]

    def _divergence(self, what: str, batch: Batch | None = None) -> DivergedError:
        where = f"epoch {len(self.history) + 1}"
        if batch is not None:
            where += f", step {self.step + 1}"
            for node, output in zip(self.network.root.children, batch.outputs(), strict=True):
                if not np.isfinite(output).all():
                    what += f", from model[{node.first.name}] {node.first.layer.type_name()} on"
                    break
        lr = self.experiment.config.optimizer.lr
        return DivergedError(
            f"Training diverged in {where}: {what}. Try --set optimizer.lr={lr / 10:.2g}, or "
            "--set optimizer.clip_norm=1."
        )


def batch_bounds(rows: int, size: int) -> list[tuple[int, int]]:
    """A very small last batch would be noisy, so it is evened out with the one before."""
    edges = [*range(0, rows, size), rows]
    if len(edges) > 2 and edges[-1] - edges[-2] < size / 2:
        edges[-2] = (edges[-3] + edges[-1] + 1) // 2
    return list(pairwise(edges))
