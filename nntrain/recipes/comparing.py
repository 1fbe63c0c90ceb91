"""Choosing between recipes, by pilots on the same validation rows."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from nntrain.config import Config
from nntrain.core.machine import thread_count
from nntrain.data.dataset import subsample
from nntrain.data.splits import Fold
from nntrain.data.training_data import TrainingData
from nntrain.recipes.base import Pilot, Pilots, Recipe
from nntrain.runs.data import folds_of

_PILOT_ROWS, _ENOUGH_HELD_OUT, _MOST_PILOTS = 20_000, 600, 3
_FAR_BETTER = 0.7


class Comparison:
    def __init__(
        self, data: TrainingData, complete: Callable[[Recipe], Config], pilots: Pilots | None
    ) -> None:
        self.data, self.complete, self.pilots = data, complete, pilots
        self._losses: dict[str, float] = {}

    def best_of(self, candidates: Sequence[Recipe], may_skip: bool = False) -> Recipe:
        """Without pilots, the first. With `may_skip`, also if that is far ahead of the second."""
        if self.pilots is None or len(candidates) == 1:
            return candidates[0]
        loss_of = partial(self._loss, pilots=self.pilots)
        losses: list[float] = []
        has_all_threads = self.complete(candidates[0]).training.folds == 1
        has_all_threads |= bool(self.data.schema.content_columns) or self.pilots.engine != "fast"
        if may_skip or has_all_threads:
            for candidate in candidates:
                if not may_skip or len(losses) < 2 or losses[0] > _FAR_BETTER * losses[-1]:
                    losses.append(loss_of(self.complete(candidate)))
        else:  # Each pilot then has one thread, so they train side by side.
            with ThreadPoolExecutor(thread_count(self.pilots.threads)) as pool:
                losses += pool.map(loss_of, map(self.complete, candidates))
        return candidates[int(np.argmin(losses))]

    def _loss(self, config: Config, pilots: Pilots) -> float:
        if (key := config.model_dump_json()) not in self._losses:
            each = [_loss_of(pilots.train_pilot(config, own, True)) for own in self._folds(config)]
            self._losses[key] = sum(each)
        return self._losses[key]

    def _folds(self, config: Config) -> Iterator[Fold]:
        held_out = 0
        for fold in folds_of(config, self.data)[:_MOST_PILOTS]:
            if len(fold.validation) and held_out < _ENOUGH_HELD_OUT:
                held_out += len(fold.validation)
                yield Fold(
                    subsample(fold.train, _PILOT_ROWS), subsample(fold.validation, _PILOT_ROWS)
                )


def _loss_of(pilot: Pilot | None) -> float:
    if pilot is None:
        return np.inf
    return pilot.model.task.pilot_loss(pilot.model.results(pilot.held_out.x, pilot.held_out.y))
