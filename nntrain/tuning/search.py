"""Running a study. Trials go to workers in stages, and between stages Optuna may prune them."""

import json
import math
import shutil
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from statistics import fmean
from time import perf_counter
from typing import Any

from nntrain.config import Document
from nntrain.config.plugins import Plugins, shipped
from nntrain.core.errors import InputError, Interrupted, JobError, SettingError, import_extra
from nntrain.core.files import locked, rename, shown, write_text, writing_to
from nntrain.core.types import Engine
from nntrain.runs.checkpoint import Snapshot
from nntrain.runs.data import data_key
from nntrain.runs.folder import Run
from nntrain.runs.study import Board, Study, board_of
from nntrain.tasks.metrics import HIGHER_IS_BETTER
from nntrain.training.experiment import Experiment
from nntrain.training.jobs import Workers
from nntrain.training.members import Job, JobResult, read_once, run_job
from nntrain.training.preparation import check_plugins, prepare
from nntrain.training.starting import run_experiment
from nntrain.tuning.space import Space, space_of, value_at

_STAGES = (1 / 6, 1 / 2, 1.0)
_UNPRUNED_TRIALS = 4
_RANDOM_TRIALS = 8


@dataclass(frozen=True)
class Budget:
    trials: int
    """In all, counting those of earlier commands."""
    seconds: float = math.inf
    """After this, no new trial starts."""


@dataclass(frozen=True)
class _Trial:
    handle: Any
    document: Document
    data: Any
    stage: int = 0
    seconds: float = 0.0


def tune(
    document: Document,
    plugins: Plugins,
    study: Study,
    budget: Budget,
    workers: AbstractContextManager[Workers],
    threads: int,
    on_change: Callable[[Board], None],
    engine: Engine = "fast",
) -> Board:
    """Search, or go on searching. Each trial has `threads`."""
    optuna = import_extra("optuna", "tune", "Tuning")
    if not study.database.exists():
        study.require_unused()
    start = prepare(document, plugins, pilots=True, engine=engine)
    check_plugins(start)
    document = document.completed(start.recipe)
    with document.locating():
        if not len(start.folds[0].validation):
            raise SettingError(
                "must hold rows, for trials to be judged on.", ("data", "validation")
            )
    space = space_of(document, start.config, plugins)
    metric: str = start.config.training.monitor
    if metric == "loss":  # Trials may vary the loss, so it cannot be what compares them.
        metric = start.task.error_metric
    identity = json.dumps([start.config.model_dump(mode="json"), start.data.fingerprints()])
    with (
        workers as pool,
        locked(study.folder),
        warnings.catch_warnings(action="ignore"),
        study.opened(
            direction="maximize" if metric in HIGHER_IS_BETTER else "minimize",
            pruner=optuna.pruners.MedianPruner(_UNPRUNED_TRIALS),
        ) as record,
    ):
        if "identity" not in record.user_attrs:  # The database is new, or another program's.
            study.require_unused()
        elif record.user_attrs["identity"] != identity:
            raise InputError(
                f"{shown(study.folder)}: holds a study of another config or other data. Undo the "
                "change to go on with it, or choose another --out."
            )
        for name, value in {"metric": metric, "keys": list(space), "identity": identity}.items():
            record.set_user_attr(name, value)
        record.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS,
            seed=(start.config.training.seed + len(record.trials)) % 2**32,
            multivariate=True,
            constant_liar=True,
        )
        search = _Search(document, plugins, start, space, metric, study, record, pool, threads)
        try:
            search.run(budget, on_change)
        except KeyboardInterrupt:
            raise Interrupted("Stopped. The same command goes on with the study.") from None
        board = board_of(record)
    if not board.ranked():
        raise JobError(f"No trial finished. The first: {board.trials[0].remark}")
    return board


class _Search:
    def __init__(
        self,
        document: Document,
        plugins: Plugins,
        start: Experiment,
        space: Space,
        metric: str,
        study: Study,
        record: Any,
        workers: Workers,
        threads: int,
    ) -> None:
        self.document, self.plugins, self.start, self.space = document, plugins, start, space
        self.metric, self.study, self.record = metric, study, record
        self.workers, self.threads = workers, threads
        self.start_key = data_key(document.validate(plugins))
        self.shared = {self.start_key: workers.share(start.data)}
        # The sampler learns from the starting config only if that lies within the space.
        own = {key: kind.parameter(value_at(start.config, key)) for key, kind in space.items()}
        self.start_parameters = {} if None in own.values() else own
        self.running: dict[Future[JobResult], _Trial] = {}

    def run(self, budget: Budget, on_change: Callable[[Board], None]) -> None:
        deadline = perf_counter() + budget.seconds
        begun = self._recover()
        while True:
            # One extra job is queued, so that no worker idles while results are recorded.
            while len(self.running) <= self.workers.count() and begun < budget.trials:
                if begun and perf_counter() > deadline:
                    break
                self._begin()
                begun += 1
            on_change(board_of(self.record))
            if not self.running:
                return
            while not (done := self.workers.finished(self.running)):
                pass
            for future in done:
                self._receive(self.running.pop(future), future.result())

    def _recover(self) -> int:
        """Queue again the trials that a kill cut short. Returns how many have ended."""
        import optuna

        draft = self.study.draft
        if (draft / "whole").exists():
            self._promote()
        for trial in self.record.trials:
            if trial.state.name == "RUNNING":
                is_start = trial.user_attrs.get("start", False)
                parameters = self.start_parameters if is_start else trial.params
                self.record.enqueue_trial(parameters, {"start": is_start})
                self.record.tell(trial.number, state=optuna.trial.TrialState.FAIL)
        if not self.record.trials:
            self.record.enqueue_trial(self.start_parameters, {"start": True})
        return sum(trial.state != "interrupted" for trial in board_of(self.record).trials)

    def _begin(self) -> None:
        handle = self.record.ask()
        is_start = handle.user_attrs.get("start", False)
        settings = {}
        if not is_start or self.start_parameters:
            settings = {key: kind.draw(handle, key) for key, kind in self.space.items()}
        if is_start:
            settings = {key: value_at(self.start.config, key) for key in self.space}
        handle.set_user_attr("settings", settings)
        document = Document(
            self.document.values, settings=() if is_start else tuple(settings.items())
        )
        try:
            config = document.validate(self.plugins)
            if (key := data_key(config)) not in self.shared:
                self.shared[key] = self.workers.share(read_once(config, self.plugins))
        except InputError as error:
            self._end(handle, "FAIL", str(error))
        else:
            self._send(_Trial(handle, document, self.shared[key]), {})

    def _send(self, trial: _Trial, starts: Mapping[int, Snapshot]) -> None:
        job = Job(
            trial.document,
            shipped(self.plugins),
            self.threads,
            self.start.engine,
            starts,
            share=_STAGES[trial.stage],
        )
        self.running[self.workers.executor.submit(run_job, job, trial.data)] = trial

    def _receive(self, trial: _Trial, result: JobResult) -> None:
        handle, seconds = trial.handle, trial.seconds + result.seconds
        if result.failure is not None:
            self._end(handle, "FAIL", result.failure)
            return
        positions = [snapshot.position for snapshot in result.snapshots.values()]
        scores = [
            own.history[(own.best_epoch or 1) - 1].get(f"validation_{self.metric}")
            for own in positions
        ]
        if None in scores:
            self._end(handle, "FAIL", f"Its validation rows leave {self.metric} undefined.")
            return
        handle.report(fmean(filter(lambda score: score is not None, scores)), trial.stage)  # type: ignore[arg-type]
        if result.validation is None:
            if handle.user_attrs.get("start") or not handle.should_prune():
                self._send(replace(trial, stage=trial.stage + 1, seconds=seconds), result.snapshots)
            else:
                self._end(handle, "PRUNED", "", seconds=seconds)
            return
        score, board = result.validation[self.metric] or 0.0, board_of(self.record)
        sign = 1 if board.lower_wins else -1
        if all(sign * score < sign * (other.score or 0) for other in board.ranked()[:1]):
            self._save_best(trial.document, result.snapshots)
        remark = "the starting config" if handle.user_attrs.get("start") else ""
        self._end(handle, "COMPLETE", remark, score, seconds)

    def _end(
        self, handle: Any, state: str, remark: str, score: float | None = None, seconds: float = 0
    ) -> None:
        import optuna

        handle.set_user_attr("end", {"remark": remark, "seconds": seconds})
        self.record.tell(handle, score, optuna.trial.TrialState[state])

    def _save_best(self, document: Document, snapshots: Mapping[int, Snapshot]) -> None:
        config = document.validate(self.plugins)
        same = data_key(config) == self.start_key
        data = self.start.data if same else read_once(config, self.plugins)
        experiment = prepare(document, self.plugins, data, engine=self.start.engine)
        draft = self.study.draft
        shutil.rmtree(draft, ignore_errors=True)
        run_experiment(experiment, Run(draft / "run"), self.threads, members=snapshots)
        write_text(draft / "whole", "")
        self._promote()

    def _promote(self) -> None:
        """Each step can be repeated, so a kill between them loses nothing."""
        draft, best = self.study.draft, self.study.best_run
        with writing_to(best.folder):
            best.folder.mkdir(exist_ok=True)
            # Only the run's own files are replaced, as users keep others beside them.
            for new, old in zip(Run(draft / "run").files, best.files, strict=True):
                if new.exists():
                    rename(new, old)
            write_text(self.study.best_config, best.config.read_text("utf-8"))
            shutil.rmtree(draft)
