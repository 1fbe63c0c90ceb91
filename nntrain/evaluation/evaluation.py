"""The outcome of scoring a model on some rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nntrain.core.types import Array
from nntrain.data.options import Source
from nntrain.model import Model
from nntrain.tasks import Results
from nntrain.tasks.metrics import Metrics
from nntrain.tasks.thresholds import threshold_table

_LEVELS = 0.8, 0.95
FITTED_HERE = "The intervals were fitted on these rows. To check them, give test data."


@dataclass(frozen=True)
class Evaluation:
    model: Model
    subject: str
    """Which rows were scored, in words."""
    results: Results
    rows: Array
    """Some of the scored rows, as positions in `truth`: all, unless there are very many."""
    x: Array
    """Those rows, as `Dataset.x` holds them."""
    score_again: Callable[[Array], Results]
    """Scores an altered copy of `x` in the same way."""
    contents: Mapping[str, Array]
    """The texts, tags and image files of those rows."""
    identify: Callable[[Array], list[dict[str, str]]]
    """Gives the line and the id of some of `rows`, where those are known."""
    source: tuple[Source, Mapping[str, Any]] | None = None
    """The data and how it was read, unless these are the run's validation rows."""

    @property
    def is_held_out(self) -> bool:
        """Whether each row was scored by one member."""
        return self.source is None

    @property
    def truth(self) -> Array:
        return self.results.truth

    @cached_property
    def metrics(self) -> Metrics:
        return self.model.task.metrics(self.results)

    @cached_property
    def baseline(self) -> Metrics:
        """The metrics of always giving the model's baseline estimate."""
        return self.model.task.metrics(self.model.baseline_results(self.truth))

    def thresholds(self) -> list[dict[str, Any]]:
        """What some thresholds would do, for each target that has one."""
        found = []
        for task, results, decision in self.model.task.parts_of(self.results, self.model.decision):
            if detections := task.detections(results):
                in_use = task.threshold_in_use(decision)
                rows = threshold_table(*detections, in_use)
                found += [
                    {"target": task.name, **row, "in_use": row["threshold"] == in_use}
                    for row in rows
                ]
        return found

    def coverage(self) -> list[dict[str, Any]]:
        """How often intervals hold the true value."""
        model, results, found = self.model, self.results.of(self.rows), []
        for level in (own for own in _LEVELS if own <= model.highest_level):
            bounds = model.bounds(self.x, results.estimates, level, self.is_held_out)
            for number, (lower, upper) in zip(
                model.task.numbers(), np.moveaxis(bounds, -1, 0), strict=True
            ):
                truth = results.truth[:, number.truth]
                if (given := ~np.isnan(truth)).any():
                    share = float(np.mean((lower <= truth) & (truth <= upper), where=given))
                    name, width = (
                        number.suffix[1:] or model.task.name,
                        float(np.mean(upper - lower)),
                    )
                    found.append(
                        {"target": name, "level": level, "coverage": share, "width": width}
                    )
        return found
