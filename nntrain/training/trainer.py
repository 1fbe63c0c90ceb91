"""The training loop of one member."""

import math
from functools import partial
from itertools import pairwise
from time import perf_counter

import numpy as np

from nntrain.core.errors import JobError
from nntrain.core.machine import single_threaded_blas
from nntrain.core.tensorfile import prefixed, under
from nntrain.core.types import Array
from nntrain.data.splits import shuffled
from nntrain.engine.kernels import aligned
from nntrain.engine.tape import kernels_only, run
from nntrain.engine.team import PRODUCTS_PER_VALUE, Team
from nntrain.model.model import Member
from nntrain.network.buffers import Batch
from nntrain.optimizers import Optimizer, Slots, clocks_for
from nntrain.runs.checkpoint import Position, Snapshot
from nntrain.runs.folder import EpochRecord
from nntrain.training.average import MovingAverage
from nntrain.training.experiment import Experiment
from nntrain.training.loss_inputs import LossInputs
from nntrain.training.observers import Supervisor
from nntrain.training.steps import Steps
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
        self, experiment: Experiment, fold: int, threads: int, start: Snapshot | None = None
    ) -> None:
        self.experiment, self.fold = experiment, fold
        self.options = experiment.config.training
        self.rows = experiment.folds[fold]
        # With folds each member has one thread, so the model is the same on any number of cores.
        self.member = experiment.member(fold, threads if len(experiment.folds) == 1 else 1)
        self.loss_inputs = LossInputs(experiment, self.member)
        self.validator = Validator(experiment, self.loss_inputs)
        self.network, self.arena = self.member.network, self.member.network.arena
        self.bounds = batch_bounds(len(self.rows.train), self.options.batch_size)
        self._steps: dict[int, Steps] = {}
        self._steps_per_poll = 1

        arena, optimizer = self.arena, experiment.config.optimizer
        weights = arena.values[: arena.trained]
        moments = {name: aligned(weights.shape, weights.dtype) for name in optimizer.moments}
        gradients = arena.gradients[: arena.trained]
        starts = tuple(e.start for e in arena.entries.values() if e.start < arena.decayed)
        threads = self.network.buffers.threads_for(self.bounds[0][1])
        self.slots = Slots(
            weights, gradients, tuple(moments.values()), arena.decayed, threads, starts
        )
        self.average = MovingAverage(weights, self.options.average * len(self.bounds))
        self.best = np.zeros_like(arena.values)
        self.arrays = {"best": self.best, "weights": arena.values, **moments}
        if self.options.average:
            self.arrays["average"] = self.average.values

        position = start.position if start else Position()
        self.history, self.best_epoch = list(position.history), position.best_epoch
        self.step, self.loss_sum, self.seconds = position.step, position.loss_sum, position.seconds
        if start is not None:
            self.network.rng.bit_generator.state = position.rng  # type: ignore[assignment]
            for name, flat in self.arrays.items():
                arena.fill(flat, under(name, start.tensors))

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
        return len(self.history) >= self.options.epochs or waited == self.options.patience

    def snapshot(self) -> Snapshot:
        position = Position(
            history=tuple(self.history),
            best_epoch=self.best_epoch,
            finished=self.finished,
            step=self.step,
            loss_sum=self.loss_sum if math.isfinite(self.loss_sum) else 0,
            seconds=self.seconds,
            rng=dict(self.network.rng.bit_generator.state),
        )
        tensors: dict[str, Array] = {}
        for name in ["best"] if self.finished else self.arrays:
            tensors |= prefixed(name, self.arena.named(self.arrays[name].copy()))
        return Snapshot(position, tensors)

    def steps_of(self, size: int) -> Steps:
        if size not in self._steps:
            # These hold no reference to the trainer, which is so freed at once when it is done.
            fill = partial(_fill, self.experiment, self.member, self.slots.threads)
            update = partial(_update, self.experiment.config.optimizer, self.slots, self.average)
            batch = self.network.batch(size, training=True)
            self._steps[size] = Steps(batch, fill, self.experiment.head.loss, update)
        return self._steps[size]

    def take(self, steps: Steps, rows: Array, clocks: Array) -> list[float]:
        data, loss_inputs = self.experiment.data.train, self.loss_inputs
        weights = loss_inputs.weights(data, rows, loss_inputs.mean_weight)
        return steps.take(rows, loss_inputs.targets(data, rows), weights, clocks)

    def _train_epoch(self, supervisor: Supervisor) -> bool:
        """Return False if the epoch was stopped part of the way through."""
        began = polled = perf_counter()
        began -= self.seconds
        config, data, epoch = self.experiment.config, self.experiment.data.train, len(self.history)
        rng = np.random.default_rng([self.options.seed, 2, self.fold, epoch])
        order = shuffled(self.rows.train, rng, data.x, config.data.memory_mb)
        losses = [line.get("validation_loss", line["train_loss"]) for line in self.history]
        total = len(self.bounds)
        factors = config.schedule.factors(losses, total, self.options.epochs)
        clocks = clocks_for(epoch * total + 1, factors)
        reported = self.bounds[self.step][0]
        while self.step < total:
            stop = self._train_until_poll(order, clocks)
            if (now := perf_counter()) - polled > _POLL_SECONDS and self.step < total:
                supervisor.advanced(self.fold, epoch + self.step / total, stop - reported)
                polled, reported, self.seconds = now, stop, now - began
                if supervisor.stopping:
                    return False
                if supervisor.wants_snapshot(self.fold):
                    supervisor.keep(self.fold, self.snapshot())

        record: EpochRecord = {"epoch": epoch + 1}
        if len(self.experiment.folds) > 1:
            record["member"] = self.fold
        record |= {"seconds": 0, "train_loss": self.loss_sum / len(order)}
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

    def _train_until_poll(self, order: Array, clocks: Array) -> int:
        """Take steps until about the next poll, and return how many rows are done.

        How the steps are grouped changes no result.
        """
        began, (start, stop) = perf_counter(), self.bounds[self.step]
        steps = self.steps_of(stop - start)
        even = len(self.bounds) - _UNEVEN_BATCHES - self.step
        count = max(1, min(self._steps_per_poll, steps.capacity, even))
        stop = start + count * steps.size
        rows = order[start:stop].astype(np.intp)
        for loss in self.take(steps, rows, clocks[self.step : self.step + count]):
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
                self.slots.weights[...] = self.average.values
            if len(self.arena.state()) and (live is not None or len(self.bounds) < _SETTLING_STEPS):
                self._measure_statistics(order)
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

    def _measure_statistics(self, order: Array) -> None:
        self.arena.initialize(self.network.rng, state_only=True)
        count = max(_SETTLING_BATCHES, _SETTLING_ROWS // self.options.batch_size)
        for start, stop in self.bounds[:count]:
            batch = self.network.batch(stop - start, training=True)
            self.member.encoder.fill(
                self.experiment.data.train.x, order[start:stop].astype(np.intp), batch.x, True
            )
            batch.forward()

    def _divergence(self, what: str, batch: Batch | None = None) -> DivergedError:
        where = f"epoch {len(self.history) + 1}"
        if batch is not None:
            where += f", step {self.step + 1}"
            outputs = [*(step.y for step in batch.own.parts[:-1]), batch.y]
            for part, output in zip(self.network.root.plan.parts, outputs, strict=True):
                if not np.isfinite(output).all():
                    layer = self.experiment.head.stack[int(part.name)]
                    what += f", from model[{part.name}] {layer.type_name()} on"
                    break
        lr = self.experiment.config.optimizer.lr
        return DivergedError(
            f"Training diverged in {where}: {what}. Try --set optimizer.lr={lr / 10:.2g}, or "
            "--set optimizer.clip_norm=1."
        )


@kernels_only
def _fill(experiment: Experiment, member: Member, threads: int, rows: Array, x: Array) -> None:
    encode, data = member.encoder.fill, experiment.data.train.x
    team = Team(threads, PRODUCTS_PER_VALUE * x.size)
    team.split(len(rows), lambda _, share: run(encode, data, rows[share], x[share], True))
    if (augment := experiment.config.training.augment).is_active():
        run(augment.apply, x, experiment.image_shape, member.network.rng)


@kernels_only
def _update(optimizer: Optimizer, slots: Slots, average: MovingAverage, clock: Array) -> None:
    optimizer.step(slots, clock)
    average.update(clock)


def batch_bounds(rows: int, size: int) -> list[tuple[int, int]]:
    """A very small last batch would be noisy, so it is evened out with the one before."""
    edges = [*range(0, rows, size), rows]
    if len(edges) > 2 and edges[-1] - edges[-2] < size / 2:
        edges[-2] = (edges[-3] + edges[-1] + 1) // 2
    return list(pairwise(edges))
