"""Running a study. Trials go to workers in stages, and between stages Optuna may prune them."""

import json
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from statistics import fmean
from time import perf_counter
from typing import Any

from nntrain.config import Document
from nntrain.config.plugins import Plugins, shipped
from nntrain.config.yaml_text import dump_yaml
from nntrain.core.errors import InputError, Interrupted, JobError, import_extra
from nntrain.core.files import locked, shown, write_text
from nntrain.core.types import Engine
from nntrain.runs.checkpoint import Snapshot
from nntrain.runs.data import data_key
from nntrain.runs.study import START, Board, Study, board_of
from nntrain.tasks.metrics import HIGHER_IS_BETTER
from nntrain.training.checks import check_plugins
from nntrain.training.jobs import Workers
from nntrain.training.members import Job, JobResult, read_once, run_job
from nntrain.training.preparation import prepare
from nntrain.training.session import Outcome
from nntrain.tuning.presets import portfolio_for, require_validation
from nntrain.tuning.space import Space, space_of, value_at
from nntrain.tuning.trials import MOST_TRIALS, Settings, Trials, pause_after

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
    settings: Settings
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
) -> tuple[Board, Outcome]:
    """Search, or go on searching. Each trial has `threads`. The outcome is the best run's."""
    optuna = import_extra("optuna", "tune", "Tuning")
    if not study.database.exists():
        study.require_unused()
    start = prepare(document, plugins, pilots=True, engine=engine)
    check_plugins(start)
    # Workers would each have to run a larger encoder, so those entries are left to --minutes.
    entries = [] if start.config.search else portfolio_for(document, start)
    presets = [own.settings for own in entries if not own.encoding_cost][: budget.trials // 2]
    document = document.completed(start.recipe)
    require_validation(document, start)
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
            n_startup_trials=_RANDOM_TRIALS + len(presets),
            seed=(start.config.training.seed + len(record.trials)) % 2**32,
            multivariate=True,
            group=True,  # The portfolio's trials have no parameters.
            constant_liar=True,
        )
        trials = Trials(study.trials, document, plugins, start, threads)
        search = _Search(trials, presets, space, metric, study, record, pool)
        try:
            search.run(budget, on_change)
        except KeyboardInterrupt:
            search.publish()
            raise Interrupted("Stopped. The same command goes on with the study.") from None
        board, outcome = board_of(record), search.publish()
    if outcome is None:
        raise JobError(f"No trial finished. The first: {board.trials[0].remark}")
    return board, outcome


class _Search:
    def __init__(
        self,
        trials: Trials,
        presets: Sequence[Settings],
        space: Space,
        metric: str,
        study: Study,
        record: Any,
        workers: Workers,
    ) -> None:
        """`presets` are tried after the start, before any settings are drawn."""
        self.trials, self.presets, self.space, self.metric = trials, presets, space, metric
        self.study, self.record, self.workers = study, record, workers
        self.plugins, start = trials.plugins, trials.start
        self.publish_at = 0.0
        self.shared = {data_key(trials.config({})): workers.share(start.data)}
        # The sampler learns from the starting config only if that is one point of the space.
        own = {key: kind.parameter(value_at(start.config, key)) for key, kind in space.items()}
        self.start_parameters = {} if None in own.values() or start.ensemble else own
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

        self.study.best_run.finish_replacing()
        for trial in self.record.trials:
            if trial.state.name == "RUNNING":
                notes = {key: trial.user_attrs.get(key) for key in ("start", "preset")}
                parameters = self.start_parameters if notes["start"] else trial.params
                self.record.enqueue_trial(parameters, notes)
                self.record.tell(trial.number, state=optuna.trial.TrialState.FAIL)
        complete = {trial.number for trial in board_of(self.record).ranked()}
        if not complete.issubset(self.trials.finished()):
            raise InputError(
                f"{shown(self.study.trials)}: lacks the weights of some finished trials, which the "
                "ensemble needs. Restore them, or choose another --out."
            )
        if not self.record.trials:
            self.record.enqueue_trial(self.start_parameters, {"start": True})
            for preset in self.presets:
                self.record.enqueue_trial({}, {"preset": preset})
        return sum(trial.state != "interrupted" for trial in board_of(self.record).trials)

    def _begin(self) -> None:
        handle = self.record.ask()
        is_start, settings = handle.user_attrs.get("start"), handle.user_attrs.get("preset")
        if settings is None and (not is_start or self.start_parameters):
            settings = {key: kind.draw(handle, key) for key, kind in self.space.items()}
        settings = {} if is_start else settings
        handle.set_user_attr("settings", settings)
        try:
            config = self.trials.config(settings)
            if is_start or handle.user_attrs.get("preset"):
                handle.set_user_attr("settings", {key: value_at(config, key) for key in self.space})
            if (key := data_key(config)) not in self.shared:
                self.shared[key] = self.workers.share(read_once(config, self.plugins))
        except InputError as error:
            self._end(handle, "FAIL", str(error))
        else:
            self._send(_Trial(handle, settings, self.shared[key]), {})

    def _send(self, trial: _Trial, starts: Mapping[int, Snapshot]) -> None:
        job = Job(
            self.trials.document_of(trial.settings),
            shipped(self.plugins),
            self.trials.threads,
            self.trials.start.engine,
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
        if (evidence := result.evidence) is None:
            # An entry of the portfolio may help the ensemble, even if it does badly alone.
            is_kept = handle.user_attrs.get("start") or handle.user_attrs.get("preset")
            if is_kept or not handle.should_prune():
                self._send(replace(trial, stage=trial.stage + 1, seconds=seconds), result.snapshots)
            else:
                self._end(handle, "PRUNED", "", seconds=seconds)
            return
        self.trials.add(handle.number, trial.settings, result.snapshots, evidence.scores)
        score, *jackknife = (
            own[self.metric] or 0.0 for own in (evidence.validation, *evidence.jackknife)
        )
        remark = START if handle.user_attrs.get("start") else ""
        self._end(handle, "COMPLETE", remark, score, seconds=seconds, jackknife=jackknife)
        if perf_counter() > self.publish_at:
            self.publish()

    def _end(
        self, handle: Any, state: str, remark: str, score: float | None = None, **notes: Any
    ) -> None:
        import optuna

        handle.set_user_attr("end", {"remark": remark, **notes})
        self.record.tell(handle, score, optuna.trial.TrialState[state])

    def publish(self) -> Outcome | None:
        """Write the best trial's config, and the ensemble that is shrunk towards that trial."""
        began, board = perf_counter(), board_of(self.record)
        if not board.ranked():
            return None
        best = board.best().number
        others = sorted(own.number for own in board.ranked()[:MOST_TRIALS] if own.number != best)
        outcome = self.trials.publish(self.trials.choose([best, *others]), self.study.best_run)
        config = self.trials.prepared(best).config
        write_text(self.study.best_config, dump_yaml(config.model_dump(mode="json")))
        self.publish_at = perf_counter() + pause_after(perf_counter() - began)
        return outcome
