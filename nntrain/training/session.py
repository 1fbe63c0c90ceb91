"""A run from start to finish: its members, its folder, its checkpoints, and stopping safely."""

import shlex
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

from nntrain.config import Document
from nntrain.config.plugins import PluginCode
from nntrain.core.errors import Interrupted, JobError
from nntrain.core.notices import notices
from nntrain.model import Model, save
from nntrain.runs.checkpoint import Checkpoint, Snapshot
from nntrain.runs.folder import EpochRecord, Run
from nntrain.tasks.metrics import Metrics
from nntrain.training.experiment import Experiment
from nntrain.training.finishing import finish_model
from nntrain.training.jobs import Workers, local_threads
from nntrain.training.members import Job, JobResult, run_job, train_member
from nntrain.training.observers import Observer, Supervisor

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

    def summary(self) -> dict[str, Any]:
        return {
            "run": None if self.run is None else str(self.run),
            "epochs": max(record["epoch"] for record in self.history),
            "best_epoch": self.best_epochs if len(self.best_epochs) > 1 else self.best_epochs[0],
            "seconds": self.seconds,
            "validation": self.validation,
        }


@dataclass(frozen=True)
class Remote:
    workers: Workers
    plugins: PluginCode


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
        self._writing = threading.Lock()
        self._refitting = False
        self._due: dict[int, float] = {}
        self._next_due = perf_counter() + CHECKPOINT_SECONDS

    def finish(self) -> Outcome:
        began, checkpoint, run = perf_counter(), self.checkpoint, self.run
        folds, size = range(len(self.experiment.folds)), self.experiment.size
        self.observer.started(self.experiment, run, checkpoint.history())
        with self._stopping_on_signals():
            self._train(folds[:size])
            if folds[size:] and not self.stopping:
                notices.info("Training again on all rows, so that the model learns the latest too.")
                self._train(folds[size:])
        positions = {fold: own.position for fold, own in sorted(checkpoint.members.items())}
        done = all(fold in positions and positions[fold].finished for fold in folds)
        if run is not None and self.failure is not None:
            # The latest snapshots hold diverged weights, so the checkpoint keeps the earlier ones.
            replace(Checkpoint.load(run.checkpoint), state="diverged").save(run.checkpoint)
        elif run is not None and not done:
            checkpoint.save(run.checkpoint)
        members = {fold: own for fold, own in checkpoint.members.items() if own.position.best_epoch}
        if members:
            model, validation, warnings = finish_model(
                self.experiment, members, checkpoint.origin.threads
            )
            if run is not None:
                save(model, run.model)
        best_epochs = [own.best_epoch for own in positions.values() if not own.refit]
        if self.failure is not None:
            epoch = f" (epoch {best_epochs[0]})" if size == 1 else ""
            kept = f"The best model so far{epoch} is kept in {run}." if members and run else ""
            raise JobError(f"{self.failure} {kept or 'No model was saved.'}")
        if not done:
            plugins = " --plugin FILE.py" if checkpoint.origin.plugins else ""
            command = f"nntrain train --resume {shlex.quote(str(run))}{plugins}"
            raise Interrupted(f"Stopped and saved. To go on: {command}" if run else "Stopped.")
        if run is not None:
            checkpoint.state, checkpoint.validation = "finished", validation
            run.write_history(checkpoint.history())
            checkpoint.save(run.checkpoint)
        seconds = perf_counter() - began
        return Outcome(model, run, checkpoint.history(), best_epochs, seconds, validation, warnings)

    def advanced(self, fold: int, epochs: float, rows: int) -> None:
        self.observer.advanced(fold, epochs, rows)

    def epoch_ended(self, record: EpochRecord) -> None:
        if self._refitting:
            return
        with self._writing:
            if self.run is not None:
                self.run.append_history(record)
            self.observer.epoch_ended(record)

    def wants_snapshot(self, fold: int) -> bool:
        now = perf_counter()
        return (
            self.run is not None
            and not self.stopping
            and now > self._due.setdefault(fold, self._next_due)
        )

    def keep(self, fold: int, snapshot: Snapshot) -> None:
        assert self.run is not None
        began = perf_counter()
        with self._writing:
            self.checkpoint.members[fold] = snapshot
            if self.failure is None:
                self.checkpoint.save(self.run.checkpoint)
        now = perf_counter()
        self._next_due = self._due[fold] = now + max(
            CHECKPOINT_SECONDS, TRAINING_PER_SAVING * (now - began)
        )

    def _train(self, folds: range) -> None:
        self._refitting = folds.start > 0
        if self.remote is None:
            self._train_here(folds)
        else:
            self._train_remotely(folds, self.remote)

    def _train_here(self, folds: range) -> None:
        threads, starts = self.checkpoint.origin.threads, dict(self.checkpoint.members)

        def train(fold: int) -> None:
            try:
                if not self.stopping:
                    self._receive(fold, *train_member(self.experiment, fold, threads, starts, self))
            except BaseException:
                self.stopping = True
                raise

        # The NumPy engine is for reading and debugging, so it trains one member at a time.
        at_once = min(threads, len(folds)) if self.experiment.engine == "fast" else 1
        with local_threads(at_once) as workers:
            for job in [workers.executor.submit(train, fold) for fold in folds]:
                job.result()

    def _train_remotely(self, folds: range, remote: Remote) -> None:
        """Members come back every few seconds, so that progress is seen and checkpointed."""
        experiment, members = self.experiment, self.checkpoint.members
        document = Document(experiment.config.model_dump(mode="json"))
        data = remote.workers.share(experiment.data)
        running: dict[Future[JobResult], int] = {}

        def send(fold: int) -> None:
            needed = fold, experiment.folds[fold].repeats
            starts = {own: snapshot for own, snapshot in members.items() if own in needed}
            job = Job(
                document,
                remote.plugins,
                self.checkpoint.origin.threads,
                experiment.engine,
                starts,
                fold,
                seconds=_REMOTE_SECONDS,
            )
            running[remote.workers.executor.submit(run_job, job, data)] = fold

        for fold in folds:
            send(fold)
        while running and not self.stopping:
            for future in remote.workers.finished(running):
                fold, result = running.pop(future), future.result()
                if fold not in result.snapshots:
                    raise JobError(f"A worker refused the job: {result.failure}")
                known = len(members[fold].position.history) if fold in members else 0
                snapshot = result.snapshots[fold]
                records = snapshot.position.history[known:]
                for record in records:
                    self.epoch_ended(record)
                self.advanced(
                    fold, known + len(records), len(records) * len(experiment.folds[fold].train)
                )
                self._receive(fold, snapshot, result.failure)
                if not snapshot.position.finished and not self.stopping:
                    send(fold)

    def _receive(self, fold: int, snapshot: Snapshot, failure: str | None) -> None:
        with self._writing:
            self.checkpoint.members[fold] = snapshot
            if failure is not None:
                self.stopping, self.failure = True, self.failure or failure
        if self.wants_snapshot(fold):
            self.keep(fold, snapshot)

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        """Ctrl-C and SIGTERM let the step under way end. A second one stops at once."""

        def stop(*_: object) -> None:
            if self.stopping:
                raise KeyboardInterrupt
            self.stopping = True
            # A handler may have interrupted the logger, so another thread must speak.
            message = "Stopping after this step. Press Ctrl-C again to stop at once."
            threading.Thread(target=notices.warning, args=(message,)).start()

        with ExitStack() as restore:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    restore.callback(
                        signal.signal, number, signal.signal(number, stop) or signal.SIG_DFL
                    )
            yield
