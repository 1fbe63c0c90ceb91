"""A run from start to finish: its members, its folder, its checkpoints, and stopping safely."""

import math
import shlex
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

from nntrain.config import Document
from nntrain.config.plugins import PluginCode
from nntrain.core.errors import Interrupted, JobError
from nntrain.core.notices import notices
from nntrain.data.dataset import Dataset
from nntrain.features import Extracted
from nntrain.model import Model, save
from nntrain.runs.checkpoint import Checkpoint, Snapshot
from nntrain.runs.folder import EpochRecord, Run
from nntrain.tasks.metrics import Metrics
from nntrain.training.experiment import Experiment
from nntrain.training.finishing import finish_model
from nntrain.training.jobs import Workers, local_threads
from nntrain.training.members import Job, JobResult, run_job, train_member
from nntrain.training.observers import Observer, Supervisor
from nntrain.training.stopping import stopping_on_signals

CHECKPOINT_SECONDS = 2.0
_REMOTE_SECONDS = 10.0
TRAINING_PER_SAVING = 100


@dataclass(frozen=True)
class Outcome:
    model: Model
    run: Run | None
    history: list[EpochRecord]
    best_epochs: list[int | None]
    seconds: float
    validation: Metrics | None
    warnings: tuple[str, ...]
    """What the validation metrics might hide."""
    trials: int = 1
    """How many configs the model was chosen among."""

    def summary(self) -> dict[str, Any]:
        return {
            "run": None if self.run is None else str(self.run),
            "epochs": max(record["epoch"] for record in self.history),
            "best_epoch": self.best_epochs if len(self.best_epochs) > 1 else self.best_epochs[0],
            "seconds": self.seconds,
            "validation": self.validation,
            "trials": self.trials,
        }


@dataclass(frozen=True)
class Remote:
    workers: Workers
    plugins: PluginCode
    _sent: dict[int, tuple[Dataset, Any]] = field(default_factory=dict)

    def shared(self, data: Extracted) -> Any:
        """The argument that gives `data` to a job. The same rows are sent only once."""
        if id(data.train) not in self._sent:
            self._sent[id(data.train)] = data.train, self.workers.share(data)
        return self._sent[id(data.train)][1]


class Session(Supervisor):
    def __init__(
        self,
        experiment: Experiment,
        checkpoint: Checkpoint,
        run: Run | None,
        observer: Observer | None,
        remote: Remote | None = None,
    ) -> None:
        self.experiment, self.checkpoint, self.run = experiment, checkpoint, run
        self.observer, self.remote = observer or Observer(), remote
        self.failure: str | None = None
        self.deadline = math.inf
        """Training stops at this `perf_counter`, or as soon after as an epoch has ended."""
        self._has_model = any(own.position.best_epoch for own in checkpoint.members.values())
        self._writing = threading.Lock()
        self._refitting = False
        self._due: dict[int, float] = {}
        self._began = perf_counter()
        self._next_due = self._began + CHECKPOINT_SECONDS

    def finish(self) -> Outcome:
        with stopping_on_signals(self):
            self.train()
        outcome = self.conclude()
        if outcome is None or not self.is_done:
            raise Interrupted(how_to_go_on(self.run, bool(self.checkpoint.origin.plugins)))
        return outcome

    def train(self) -> None:
        """Until all members have finished, one has diverged, or `stopping` is set."""
        experiment, checkpoint, run = self.experiment, self.checkpoint, self.run
        self.observer.started(experiment, run, checkpoint.history())
        self._train(experiment.numbers_in(slice(experiment.size)))
        repeats = experiment.numbers_in(slice(experiment.size, None))
        if repeats and not self.stopping and not self.is_done:
            notices.info("Training again on all rows, so that the model learns the latest too.")
            self._refitting = True
            self._train(repeats)
        if run is not None and self.failure is not None:
            # The latest snapshots hold diverged weights, so the checkpoint keeps the earlier ones.
            replace(Checkpoint.load(run.checkpoint), state="diverged").save(run.checkpoint)
        elif run is not None and not self.is_done:
            checkpoint.save(run.checkpoint)

    @property
    def is_done(self) -> bool:
        finished = sum(own.position.finished for own in self.checkpoint.members.values())
        return finished == len(self.experiment.folds) * len(self.experiment.variants)

    def conclude(self) -> Outcome | None:
        """Save the best model so far. There is none until a member has ended an epoch."""
        checkpoint, run, finished = self.checkpoint, self.run, None
        positions = [own.position for _, own in sorted(checkpoint.members.items())]
        members = {key: own for key, own in checkpoint.members.items() if own.position.best_epoch}
        if members:
            threads = checkpoint.origin.threads
            finished = finish_model(self.experiment, members, threads, checkpoint.cross_fitted)
            if run is not None:
                save(finished.model, run.model)
        best_epochs = [own.best_epoch for own in positions if not own.refit]
        if self.failure is not None:
            epoch = f" (epoch {best_epochs[0]})" if len(best_epochs) == 1 else ""
            kept = f"The best model so far{epoch} is kept in {run}." if members and run else ""
            raise JobError(f"{self.failure} {kept or 'No model was saved.'}")
        if finished is None:
            return None
        if run is not None and self.is_done:
            checkpoint.state, checkpoint.validation = "finished", finished.validation
            checkpoint.cross_fitted = finished.cross_fitted
            run.write_history(checkpoint.history())
            checkpoint.save(run.checkpoint)
        seconds, history = perf_counter() - self._began, checkpoint.history()
        scores = finished.validation, finished.warnings
        return Outcome(finished.model, run, history, best_epochs, seconds, *scores)

    def advanced(self, member: int, epochs: float, rows: int) -> None:
        self.observer.advanced(member, epochs, rows)
        self._watch_the_time()

    def epoch_ended(self, record: EpochRecord) -> None:
        self._has_model = True
        if self._refitting:
            return
        with self._writing:
            if self.run is not None:
                self.run.append_history(record)
            self.observer.epoch_ended(record)

    def wants_snapshot(self, member: int) -> bool:
        now = perf_counter()
        return (
            self.run is not None
            and not self.stopping
            and now > self._due.setdefault(member, self._next_due)
        )

    def keep(self, member: int, snapshot: Snapshot) -> None:
        assert self.run is not None
        began = perf_counter()
        with self._writing:
            self.checkpoint.members[member] = snapshot
            if self.failure is None:
                self.checkpoint.save(self.run.checkpoint)
        now = perf_counter()
        self._next_due = self._due[member] = now + max(
            CHECKPOINT_SECONDS, TRAINING_PER_SAVING * (now - began)
        )

    def _watch_the_time(self) -> None:
        if self._has_model and perf_counter() > self.deadline:
            self.stopping = True

    def _train(self, numbers: Sequence[int]) -> None:
        if self.remote is None:
            self._train_here(numbers)
        else:
            self._train_remotely(numbers, self.remote)

    def _train_here(self, numbers: Sequence[int]) -> None:
        threads, starts = self.checkpoint.origin.threads, dict(self.checkpoint.members)

        def train(number: int) -> None:
            try:
                if not self.stopping:
                    given = number, threads, starts, _Renumbering(self, number)
                    self._receive(number, *train_member(self.experiment, *given))
            except BaseException:
                self.stopping = True
                raise

        at_once = min(threads, len(numbers)) if self.experiment.trains_side_by_side else 1
        with local_threads(at_once) as workers:
            try:
                for job in [workers.executor.submit(train, number) for number in numbers]:
                    job.result()
            except KeyboardInterrupt:  # Leaving the pool waits for its threads.
                self.stopping = True
                raise

    def _train_remotely(self, numbers: Sequence[int], remote: Remote) -> None:
        """Members come back every few seconds, so that progress is seen and checkpointed."""
        experiment, members = self.experiment, self.checkpoint.members
        data = remote.shared(experiment.data)
        running: dict[Future[JobResult], int] = {}

        def send(number: int) -> None:
            variant, fold = experiment.located(number)
            first, needed = number - fold, (fold, experiment.folds[fold].repeats)
            starts = {key - first: own for key, own in members.items() if key - first in needed}
            job = Job(
                Document(experiment.variants[variant].config.model_dump(mode="json")),
                remote.plugins,
                self.checkpoint.origin.threads,
                experiment.engine,
                starts,
                fold,
                seconds=min(_REMOTE_SECONDS, max(1, (self.deadline - perf_counter()) / 2)),
            )
            running[remote.workers.executor.submit(run_job, job, data)] = number

        for number in numbers:
            send(number)
        while running and not self.stopping:
            self._watch_the_time()
            for future in remote.workers.finished(running):
                number, result = running.pop(future), future.result()
                _, fold = experiment.located(number)
                if (snapshot := result.snapshots.get(fold)) is None:
                    raise JobError(f"A worker refused the job: {result.failure}")
                known = len(members[number].position.history) if number in members else 0
                records = snapshot.position.history[known:]
                for record in records:
                    _Renumbering(self, number).epoch_ended(record)
                rows = len(records) * len(experiment.folds[fold].train)
                self.advanced(number, known + len(records), rows)
                self._receive(number, snapshot, result.failure)
                if not snapshot.position.finished and not self.stopping:
                    send(number)
        for future in running:
            future.cancel()

    def _receive(self, number: int, snapshot: Snapshot, failure: str | None) -> None:
        with self._writing:
            self.checkpoint.members[number] = snapshot
            if failure is not None:
                if self.experiment.ensemble:
                    failure = f"ensemble[{self.experiment.located(number)[0]}]: {failure}"
                self.stopping, self.failure = True, self.failure or failure
        if self.wants_snapshot(number):
            self.keep(number, snapshot)


class _Renumbering(Supervisor):
    """A trainer knows only its fold. This tells the session which of its members that is."""

    def __init__(self, session: Session, number: int) -> None:
        self.session, self.number = session, number

    def advanced(self, member: int, epochs: float, rows: int) -> None:
        self.session.advanced(self.number, epochs, rows)
        self.stopping = self.session.stopping

    def epoch_ended(self, record: EpochRecord) -> None:
        is_numbered = len(self.session.experiment.variants) > 1
        self.session.epoch_ended(record | {"member": self.number} if is_numbered else record)
        self.stopping = self.session.stopping

    def wants_snapshot(self, member: int) -> bool:
        return self.session.wants_snapshot(self.number)

    def keep(self, member: int, snapshot: Snapshot) -> None:
        self.session.keep(self.number, snapshot)


def how_to_go_on(run: Run | None, needs_plugins: bool) -> str:
    if run is None:
        return "Stopped."
    plugins = " --plugin FILE.py" if needs_plugins else ""
    return f"Stopped and saved. To go on: nntrain train --resume {shlex.quote(str(run))}{plugins}"
