"""The flip trial, which finds out whether mirroring an image changes its meaning.

A pilot model is trained briefly without flips. If it finds mirrored validation images no harder
than the originals, as for photos but not for digits, then training may flip them.
"""

import math
from collections.abc import Callable
from copy import deepcopy

import numpy as np

from nntrain.config import Config
from nntrain.core.notices import notices
from nntrain.core.types import Array
from nntrain.data.dataset import subsample
from nntrain.data.splits import Fold
from nntrain.data.training_data import TrainingData
from nntrain.model import Model
from nntrain.recipes.base import Pilot, Pilots, Recipe
from nntrain.runs.data import folds_of

_PILOT_STEPS = 200
_PILOT_ROWS = 10_000
_SCORED_ROWS = 2_000
_TOLERANCE = 0.04
"""The share of the pilot's gain over the baseline that mirroring may cost."""


def trained_pilot(config: Config, data: TrainingData, pilots: Pilots) -> Pilot | None:
    """None if there are no validation rows, or if it diverges."""
    folds = folds_of(config, data)
    if not len(folds[0].validation):
        return None
    rows = subsample(folds[0].train, _PILOT_ROWS)
    batch = min(config.training.batch_size, max(len(fold.train) for fold in folds))
    epochs = math.ceil(_PILOT_STEPS * batch / len(rows))
    training = config.training.model_copy(update={"epochs": epochs, "patience": None})
    fold = Fold(rows, subsample(folds[0].validation, _SCORED_ROWS))
    return pilots.train_pilot(config.model_copy(update={"training": training}), fold, False)


def with_harmless_flips(
    recipe: Recipe, complete: Callable[[Recipe], Config], pilot: Callable[[], Pilot | None]
) -> Recipe:
    """The recipe, with flips turned on if the trial finds them harmless."""
    flipping = deepcopy(recipe)
    flipping["training"]["augment"]["flip"] = True
    config = complete(recipe)
    if complete(flipping).training.augment.flip == config.training.augment.flip:
        return recipe  # The user's config has decided already.
    if not config.data.validation:
        return recipe
    notices.info("Testing whether mirroring changes what these images mean.")
    if (trained := pilot()) and _is_harmless(trained.model, trained.held_out.x, trained.held_out.y):
        notices.info("It does not, so training will flip them.")
        return flipping
    notices.info("It may, so training will not flip them.")
    return recipe


def _is_harmless(pilot: Model, x: Array, y: Array) -> bool:
    flipped = np.ascontiguousarray(x[:, :, ::-1])
    each = pilot.results(x, y), pilot.results(flipped, y), pilot.baseline_results(y)
    original, mirrored, baseline = (results.losses for results in each)
    gain, harm = baseline.mean() - original.mean(), mirrored - original
    noise = min(2 * harm.std() / math.sqrt(len(y)), 0.2 * gain)
    return bool(gain > 0 and harm.mean() < _TOLERANCE * gain + noise)
