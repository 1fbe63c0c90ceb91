"""Trying out how much a table's text and images should count.

They are many inputs, so if they say little, a network learns their noise, and is worse for it.
"""

from collections.abc import Callable, Sequence

import numpy as np

from nntrain.config import Config
from nntrain.core.notices import notices
from nntrain.core.wording import listed
from nntrain.data.dataset import subsample
from nntrain.data.splits import Fold
from nntrain.data.training_data import TrainingData
from nntrain.recipes.base import Pilots, Recipe
from nntrain.runs.data import folds_of

_PILOT_ROWS, _ENOUGH_HELD_OUT, _MOST_PILOTS = 20_000, 600, 3
_FAR_BETTER = 0.7


def best_of(
    candidates: Sequence[Recipe],
    data: TrainingData,
    complete: Callable[[Recipe], Config],
    pilots: Pilots | None,
) -> Recipe:
    """The one with the least validation loss. If the first is far ahead, no more are tried."""
    if pilots is None or len(candidates) == 1:
        return candidates[0]
    folds: list[Fold] = []
    for fold in folds_of(complete(candidates[0]), data)[:_MOST_PILOTS]:
        if len(fold.validation) and sum(len(own.validation) for own in folds) < _ENOUGH_HELD_OUT:
            folds.append(
                Fold(subsample(fold.train, _PILOT_ROWS), subsample(fold.validation, _PILOT_ROWS))
            )
    if not folds:
        return candidates[0]
    losses: list[float] = []
    for candidate in candidates:
        if len(losses) < 2 or losses[0] > _FAR_BETTER * losses[-1]:
            losses.append(
                np.mean([_loss(complete(candidate), own, pilots) for own in folds]).item()
            )
    best = candidates[int(np.argmin(losses))]
    if dropped := best["data"].get("columns"):
        notices.info(
            f"The validation score is better without {listed(dropped, 6)}. To use such a column "
            "anyway, give its kind in data.columns."
        )
    return best


def _loss(config: Config, fold: Fold, pilots: Pilots) -> float:
    if (pilot := pilots.train_pilot(config, fold, True)) is None:
        return np.inf
    return float(pilot.model.results(pilot.held_out.x, pilot.held_out.y).losses.mean())
