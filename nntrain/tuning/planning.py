"""What `train --minutes` sets out to do. It is saved, so that a stopped run can go on."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from nntrain.config import Document
from nntrain.config.document import without_keys
from nntrain.config.plugins import Plugins
from nntrain.core import tensorfile
from nntrain.core.notices import collecting, notices
from nntrain.recipes.language import language_recipe
from nntrain.recipes.portfolio import Entry
from nntrain.runs.data import data_key
from nntrain.runs.folder import Run
from nntrain.tasks import Language
from nntrain.training.experiment import Experiment
from nntrain.training.preparation import prepare
from nntrain.tuning.presets import fixed_keys, portfolio_for
from nntrain.tuning.space import drawn_around, space_of
from nntrain.tuning.timing import Clock, scaled_training, training_seconds, with_length
from nntrain.tuning.trials import Ensemble, Settings, Trials

_TRAINING_SHARE = 0.9
"""Of the time that is left. The rest allows for a wrong estimate, and for saving."""
_SAVING_SECONDS = 0.5
_TOO_SHORT_FOR_FOLDS = 0.3
_MOST_LANGUAGE_EPOCHS = 40


@dataclass
class Plan:
    seconds: float
    start: dict[str, Any]
    """The config that trials differ from."""
    fixed: list[str]
    """The keys that no trial may change."""
    portfolio: list[Entry]
    spent: float = 0.0
    begun: int = 0
    """The number of the latest trial."""
    running: dict[int, Settings] = field(default_factory=dict)

    def save(self, run: Run) -> None:
        description = asdict(self) | {"running": list(self.running.items())}
        tensorfile.write(run.plan, "plan", description, {})

    @staticmethod
    def load(run: Run) -> Plan:
        with tensorfile.reading(run.plan, "plan") as (saved, _):
            saved["portfolio"] = [Entry(*own) for own in saved["portfolio"]]
            return Plan(**saved | {"running": dict(saved["running"])})

    def start_of(
        self, current: Experiment, plugins: Plugins, threads: int
    ) -> tuple[Document, Experiment]:
        """`current` is what the run's folder holds now, whose paths may have been corrected."""
        paths = {"train", "validation", "test", "tokenizer"}
        data = self.start["data"] | current.config.data.model_dump(mode="json", include=paths)
        document = Document(self.start | {"data": data})
        is_read = data_key(document.validate(plugins)) == data_key(current.config)
        with collecting():  # The notices have been given once.
            rows = current.data if is_read else None
            return document, prepare(document, plugins, rows, False, current.engine, threads)


def drawn_trial(trials: Trials, ensemble: Ensemble, fixed: list[str], number: int) -> Settings:
    """Random changes to one of the ensemble's configs. None are left if all is fixed."""
    rng = np.random.default_rng([trials.start.config.training.seed, 3, number])
    weights = ensemble.weights
    around, _ = trials.read(list(weights)[rng.choice(len(weights), p=list(weights.values()))].trial)
    document = trials.document.variant(around).completed(None)
    drawn = drawn_around(document, trials.plugins, fixed, rng)
    # Settings are applied in order, so a layer's must follow that of the whole stack.
    kept = {key: value for key, value in around.items() if key not in drawn}
    return kept | drawn if drawn else {}


def planned(
    document: Document,
    plugins: Plugins,
    given: Experiment,
    clock: Clock,
    threads: int,
    workers: int,
) -> tuple[Plan, Document, Experiment]:
    """The plan, with the first trial's document and experiment.

    If the config is an ensemble, its first variant is that trial, and the others come next.
    """
    completed, fixed = document.completed(given.recipe), fixed_keys(document)
    if given.config.search:  # It is refused now, if at all.
        space_of(completed, given.config, plugins)
    start, *others = given.variants
    if given.ensemble:
        completed = completed.variant(given.config.ensemble[0].settings).completed(None)
    entries = [Entry(own.config.changes_from(start.config)) for own in others]
    entries += [] if given.config.search else portfolio_for(document, given)

    def share() -> float:
        seconds = training_seconds(start, threads, workers)
        return _TRAINING_SHARE * max(clock.left - _SAVING_SECONDS, clock.least) / max(seconds, 1e-3)

    def prepared(changed: Document) -> tuple[Document, Experiment]:
        with collecting():
            experiment = prepare(changed, plugins, given.data, False, given.engine, threads)
        return changed.completed(None), experiment

    factor, is_language = share(), isinstance(start.task, Language)
    one_fold = {"training.folds": 1}
    if is_language and given.recipe and document.needs_recipe() and start.source is None:
        recipe = language_recipe(start.data.schema, start.data.distinct_rows, factor)
        completed, start = prepared(document.completed(given.recipe | {"model": recipe["model"]}))
        factor = share()
    elif factor < _TOO_SHORT_FOR_FOLDS and start.size > 1 and without_keys(one_fold, fixed):
        notices.info("To fit the time, one fold is trained.")
        completed, start = prepared(completed.variant(one_fold))
        factor = share()
    if is_language:
        factor = min(factor, max(1, _MOST_LANGUAGE_EPOCHS / start.config.training.epochs))
    scaled = scaled_training(start, factor)
    if (factor < 1 or is_language) and without_keys(scaled, fixed) == scaled:
        if not is_language:
            notices.info(f"To fit the time, training is cut to {factor:.1%} of its length.")
        completed, start = completed.variant(scaled).completed(None), with_length(start, scaled)
    return (
        Plan(clock.seconds, start.config.model_dump(mode="json"), fixed, entries),
        completed,
        start,
    )
