"""The folder of a hyperparameter search, and what it holds."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import pstdev
from typing import Any

from nntrain.core.errors import InputError, import_extra
from nntrain.core.files import shown
from nntrain.core.wording import counted
from nntrain.runs.folder import Run
from nntrain.tasks.metrics import HIGHER_IS_BETTER

START = "the starting config"


@dataclass(frozen=True)
class TrialRecord:
    number: int
    state: str
    """running, complete, pruned, failed, or interrupted: cut short, and run again."""
    score: float | None
    settings: Mapping[str, Any]
    remark: str = ""
    seconds: float = 0.0
    """Of training, on the worker."""
    jackknife: Sequence[float] = ()
    """Its score without each of several parts of the validation rows."""

    def summary(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "jackknife"}

    def differs_from(self, other: TrialRecord) -> bool:
        """Whether by over two standard errors. Both were scored on the same parts of the rows."""
        differences = [a - b for a, b in zip(self.jackknife, other.jackknife, strict=False)]
        if len(differences) < 2:
            return False
        noise = pstdev(differences) * math.sqrt(len(differences) - 1)
        return abs((self.score or 0) - (other.score or 0)) > 2 * noise

    def spelled(self, key: str) -> str:
        value = self.settings.get(key, "")
        return f"{value:.3g}" if isinstance(value, float) else str(value)


@dataclass(frozen=True)
class Board:
    metric: str
    keys: Sequence[str]
    trials: Sequence[TrialRecord]

    @property
    def lower_wins(self) -> bool:
        return self.metric not in HIGHER_IS_BETTER

    def ranked(self) -> list[TrialRecord]:
        done = (trial for trial in self.trials if trial.state == "complete")
        return sorted(done, key=lambda trial: (trial.score or 0) * (1 if self.lower_wins else -1))

    def best(self) -> TrialRecord:
        """The best trial that beats the start by more than noise, or else the start."""
        ranked = self.ranked()
        if (start := next((own for own in ranked if own.remark == START), None)) is None:
            return ranked[0]
        return next(own for own in ranked if own is start or own.differs_from(start))

    def tally(self) -> str:
        states = Counter(trial.state for trial in self.trials)
        parts = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
        return f"{counted(len(self.trials), 'trial')}: {parts or 'none yet'}"


@dataclass(frozen=True)
class Study:
    folder: Path

    @property
    def database(self) -> Path:
        return self.folder / "study.sqlite3"

    @property
    def best_config(self) -> Path:
        return self.folder / "best.yaml"

    @property
    def best_run(self) -> Run:
        return Run(self.folder / "best")

    @property
    def trials(self) -> Path:
        """Where the finished trials' weights are kept, for the ensemble."""
        return self.folder / "trials"

    def require_unused(self) -> None:
        """A new study may replace nothing that is already in its folder."""
        for path in (self.best_run.folder, self.best_config, self.trials):
            if os.path.lexists(path):
                raise InputError(
                    f"{shown(path)}: does not belong to a study, and is never overwritten. Choose "
                    "another --out."
                )

    @contextmanager
    def opened(self, **options: Any) -> Iterator[Any]:
        """Optuna's study, which is made if it is not there."""
        optuna = import_extra("optuna", "tune", "A study")
        from sqlalchemy import URL
        from sqlalchemy.exc import SQLAlchemyError

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        address = URL.create("sqlite", database=str(self.database)).render_as_string()
        try:
            storage = optuna.storages.RDBStorage(address)
            try:
                yield optuna.create_study(
                    study_name="nntrain", storage=storage, load_if_exists=True, **options
                )
            finally:
                storage.engine.dispose()
        except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
            raise InputError(
                f"{shown(self.database)}: is damaged or cannot be written. Check the disk, or "
                "choose another --out."
            ) from error

    def board(self) -> Board:
        with self.opened() as study:
            return board_of(study)

    def setting_importance(self) -> list[tuple[str, float]]:
        """Empty until there are enough finished trials to say."""
        import warnings

        with self.opened() as study, warnings.catch_warnings(action="ignore"):
            import optuna

            sampled = [
                trial for trial in study.trials if trial.params and trial.state.name == "COMPLETE"
            ]
            if len(sampled) < 4:
                return []
            finished = optuna.create_study(direction=study.direction)
            finished.add_trials(sampled)
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
            return list(
                optuna.importance.get_param_importances(finished, evaluator=evaluator).items()
            )


def board_of(study: Any) -> Board:
    def record(trial: Any) -> TrialRecord:
        notes, state = trial.user_attrs, trial.state.name.lower()
        if state == "fail":
            state = "failed" if "end" in notes else "interrupted"
        return TrialRecord(
            trial.number, state, trial.value, notes.get("settings", {}), **notes.get("end", {})
        )

    trials = [
        record(trial) for trial in study.get_trials(deepcopy=False) if trial.state.name != "WAITING"
    ]
    about = study.user_attrs
    return Board(about.get("metric", ""), about.get("keys", []), trials)
