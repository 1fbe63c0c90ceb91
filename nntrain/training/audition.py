"""Completing a recipe with what only a short trial run can tell."""

import math
from dataclasses import replace

import numpy as np

from nntrain.config import Document
from nntrain.config.plugins import Plugins
from nntrain.core.notices import notices
from nntrain.core.types import Array
from nntrain.data.encoding.base import thinned
from nntrain.data.splits import Fold
from nntrain.experiment import Experiment, prepare
from nntrain.training.trainer import DivergedError, Supervisor, Trainer

_PILOT_STEPS = 200
_PILOT_ROWS = 10_000
_JUDGED_ROWS = 2_000
_TOLERATED = 0.04
"""The share of what the pilot has learned that a mirror may cost it."""


def prepare_to_train(document: Document, plugins: Plugins, threads: int) -> Experiment:
    experiment = prepare(document, plugins)
    recipe = experiment.recipe
    if (
        recipe is None
        or "augment" not in recipe["training"]
        or not len(experiment.folds[0].validation)
    ):
        return experiment
    training = recipe["training"]
    flipping = {
        **recipe,
        "training": {**training, "augment": {**training["augment"], "flip": True}},
    }
    if (
        document.validate(plugins, flipping).training.augment.flip
        == experiment.config.training.augment.flip
    ):
        return experiment  # The config has decided already.
    notices.info("Trying whether a mirror changes what these images mean.")
    harmless = _mirrors_are_harmless(experiment, threads)
    notices.info(
        "It does not: training will flip." if harmless else "It may: training will not flip."
    )
    return prepare(document, plugins, experiment.data, flipping) if harmless else experiment


def _mirrors_are_harmless(experiment: Experiment, threads: int) -> bool:
    """Train briefly without flips, then see whether mirrored validation images are any harder."""
    fold, config = experiment.folds[0], experiment.config
    rows = thinned(fold.train, _PILOT_ROWS)
    epochs = math.ceil(_PILOT_STEPS * experiment.batch_rows / len(rows))
    training = config.training.model_copy(update={"epochs": epochs, "patience": None})
    judged = thinned(fold.validation, _JUDGED_ROWS)
    pilot = replace(
        experiment,
        config=config.model_copy(update={"training": training}),
        folds=[Fold(rows, judged[:0])],
    )
    trainer = Trainer(pilot, 0, threads)
    try:
        model = pilot.model([pilot.member(0, threads, trainer.run(Supervisor()).best)])
    except DivergedError:
        return False
    x, y = experiment.data.validation.x[judged], experiment.data.validation.y[judged]

    def losses(estimates: Array) -> Array:
        if model.classes is None:
            return np.asarray(np.mean((estimates - y) ** 2, axis=1))
        return np.asarray(-np.log(np.maximum(estimates[np.arange(len(y)), y], 1e-6)))

    upright = losses(model.estimate(x))
    harm = losses(model.estimate(np.ascontiguousarray(x[:, :, ::-1]))) - upright
    learned = losses(np.tile(model.baseline, (len(y), 1))).mean() - upright.mean()
    noise = min(2 * harm.std() / math.sqrt(len(y)), 0.2 * learned)
    return bool(learned > 0 and harm.mean() < _TOLERATED * learned + noise)
