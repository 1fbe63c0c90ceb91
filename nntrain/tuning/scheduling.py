"""Training trials, one after another or side by side, for as long as the time lasts."""

import shutil
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from time import perf_counter

from nntrain.config.document import without_keys
from nntrain.core.errors import InputError, Interrupted
from nntrain.core.notices import notices
from nntrain.core.wording import spell_duration, spell_number
from nntrain.recipes.portfolio import Entry, fetch_encoders
from nntrain.runs.checkpoint import Checkpoint
from nntrain.runs.folder import Run
from nntrain.tasks import Language
from nntrain.training.evidence import scores_of
from nntrain.training.finishing import variant_models
from nntrain.training.observers import Supervisor
from nntrain.training.session import Outcome, Remote, Session, how_to_go_on
from nntrain.training.starting import origin_of
from nntrain.training.stopping import stopping_on_signals
from nntrain.tuning.planning import Plan, drawn_trial
from nntrain.tuning.timing import (
    Clock,
    encoding_seconds,
    scaled_training,
    training_seconds,
    with_length,
)
from nntrain.tuning.trials import MOST_TRIALS, Ensemble, Settings, Trials, pause_after

_POLL_SECONDS, _EXITING_SECONDS = 0.1, 1.0
_SHORTEST = 0.4
"""A trial that must be cut to less than this share of its epochs is passed over."""
_MOST_MISSES = 5
"""The search ends when so many draws in a row would take too long, or fail."""


class TimedSearch(Supervisor):
    def __init__(
        self,
        run: Run,
        plan: Plan,
        trials: Trials,
        clock: Clock,
        remote: Remote | None,
        keeps_run: bool = True,
    ) -> None:
        self.run, self.plan, self.trials, self.clock = run, plan, trials, clock
        self.remote, self.keeps_run = remote, keeps_run
        self.workers = trials.threads if remote is None else remote.workers.count()
        self.running: dict[Future[None], tuple[int, Settings, Session]] = {}
        self.outcome: Outcome | None = None
        self.ensemble: Ensemble | None = None
        self.misses, self.published_at = 0, clock.spent
        self.publishing_seconds = 0.0
        """How long the latest publishing took, for each variant in it."""

    def finish(self, first: Session | None) -> Outcome:
        """`first` trains the start, unless that has finished."""
        start = self.trials.start
        # With more workers than folds, several trials train at once.
        can_share = start.engine == "fast" and (start.size > 1 or self.remote is not None)
        at_once = max(1, self.workers // start.size) if can_share else 1
        with stopping_on_signals(self), ThreadPoolExecutor(at_once) as self.pool:
            try:
                if first is None or self._train_start(first):
                    self._search(at_once)
            finally:
                for _, _, session in self.running.values():
                    session.stopping = True
        if self.stopping:
            self._save_plan()
            run = self.run if self.keeps_run else None
            raise Interrupted(how_to_go_on(run, bool(self.trials.plugins)))
        self.run.plan.unlink()  # First, so that a kill cannot leave a plan without its trials.
        shutil.rmtree(self.run.trials)
        assert self.outcome is not None
        return replace(self.outcome, seconds=self.clock.spent)

    @property
    def left(self) -> float:
        """The seconds for training. Putting the model together comes after it."""
        variants = 2 + (len(self.ensemble.weights) if self.ensemble else 0)
        return self.clock.left - _EXITING_SECONDS - 1.2 * variants * self.publishing_seconds

    def _train_start(self, session: Session) -> bool:
        self._begin(0, {}, session)
        while self.running:
            self._wait()
        began = perf_counter()
        self.outcome = session.conclude()
        self.publishing_seconds = perf_counter() - began
        if not session.is_done and not self.stopping:
            notices.warning(
                "The time ran out before training ended, so this is the best model so far. To "
                f"finish it, run: nntrain train --resume {self.run}"
            )
            # A score from some of the folds would be mostly luck.
            self.outcome = self.outcome and replace(self.outcome, validation=None, warnings=())
        return session.is_done

    def _search(self, at_once: int) -> None:
        self.ensemble = self.trials.choose(self.trials.finished())
        for number, entry in self._entries():
            if not self._try(number, entry) and number > len(self.plan.portfolio):
                self.misses += 1
            while len(self.running) >= at_once:
                self._wait()
            pause = pause_after(self.publishing_seconds * len(self.ensemble.weights))
            if self.clock.spent - self.published_at > pause and self.left > pause / 4:
                self._publish()
        while self.running:
            self._wait()
        self._publish()

    def _entries(self) -> Iterator[tuple[int, Entry]]:
        """Trials that a stop cut short, the rest of the portfolio, then draws around the best."""
        plan, trials = self.plan, self.trials
        for number, settings in list(plan.running.items()):
            if number not in trials.finished() and not self.stopping:
                yield number, Entry(settings)
        is_language = isinstance(trials.start.task, Language)  # Its one trial fills the time.
        while not is_language and len(trials.finished()) + len(self.running) < MOST_TRIALS:
            if self.stopping or self.left < 0 or self.misses >= _MOST_MISSES:
                return
            assert self.ensemble is not None
            if (number := plan.begun + 1) <= len(plan.portfolio):
                yield number, plan.portfolio[number - 1]
            elif settings := drawn_trial(trials, self.ensemble, plan.fixed, number):
                yield number, Entry(settings)
            else:
                return
            plan.begun = number

    def _try(self, number: int, entry: Entry) -> bool:
        """Begin a trial, with fewer epochs if need be. Return False if there is no time for it."""
        trials, settings = self.trials, entry.settings
        try:
            if not trials.has_features_of(settings) and not self._can_encode(entry):
                return False
            experiment = trials.experiment(settings)
            if not (is_resumed := number in self.plan.running):
                seconds = training_seconds(experiment, trials.threads, self.workers)
                if (share := 0.9 * self.left / max(seconds, 1e-3)) < 1:
                    scaled = scaled_training(experiment, share)
                    if share < _SHORTEST or without_keys(scaled, self.plan.fixed) != scaled:
                        return False
                    settings, experiment = {**settings, **scaled}, with_length(experiment, scaled)
        except InputError as error:
            notices.info(f"Trial {number} cannot be trained: {error}")
            return False
        run = trials.run(number)
        if is_resumed and run.checkpoint.exists():
            checkpoint = Checkpoint.load(run.checkpoint)
        else:
            checkpoint = Checkpoint(origin_of(experiment, trials.threads, ()), {})
            checkpoint.save(run.checkpoint)
        self.plan.running[number], self.plan.begun = settings, max(number, self.plan.begun)
        self._begin(number, settings, Session(experiment, checkpoint, run, None, self.remote))
        return True

    def _can_encode(self, entry: Entry) -> bool:
        """An encoder cannot be stopped part of the way, so it needs time to spare."""
        if not entry.encoding_cost:
            return True
        seconds = 1.2 * entry.encoding_cost * encoding_seconds(self.trials.start)
        if seconds > self.left:
            return False
        self._publish()
        return fetch_encoders(self.trials.config(entry.settings)) and seconds < self.left

    def _begin(self, number: int, settings: Settings, session: Session) -> None:
        seconds = self.left if number else max(self.left, 1.5 * self.clock.least)
        session.deadline = perf_counter() + seconds
        self.running[self.pool.submit(session.train)] = number, settings, session
        self._save_plan()

    def _wait(self) -> None:
        for _, _, session in self.running.values():
            session.stopping |= self.stopping
        for future in wait(self.running, _POLL_SECONDS, FIRST_COMPLETED).done:
            future.result()
            self._receive(*self.running.pop(future))
        if self.clock.spent > self.plan.spent + 5:
            self._save_plan()

    def _receive(self, number: int, settings: Settings, session: Session) -> None:
        trials, experiment = self.trials, session.experiment
        if session.failure is not None and number:
            notices.info(f"Trial {number} diverged, and is passed over.")
            self.misses += 1
        if session.failure is not None or session.is_done:
            self.plan.running.pop(number, None)
        if not session.is_done:
            return
        self.misses = 0
        snapshots = session.checkpoint.members
        scores = scores_of(
            experiment, snapshots, variant_models(experiment, snapshots, trials.threads)
        )
        trials.add(number, settings, snapshots, scores, experiment)
        self.ensemble = trials.choose(trials.finished())
        error = f"{experiment.task.error_metric} {spell_number(self.ensemble.error)}"
        left = spell_duration(round(max(self.clock.left, 0)))
        notices.info(f"After trial {number}, the best model has {error}, with {left} left.")

    def _publish(self) -> None:
        assert self.ensemble is not None
        if self.outcome is None or self.outcome.trials < len(self.trials.finished()):
            began = perf_counter()
            self.outcome = self.trials.publish(self.ensemble, self.run)
            self.publishing_seconds = (perf_counter() - began) / len(self.ensemble.weights)
        self.published_at = self.clock.spent

    def _save_plan(self) -> None:
        self.plan.spent = self.clock.spent
        self.plan.save(self.run)
