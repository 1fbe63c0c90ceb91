"""The outcome of scoring a model on some rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nntrain.core.types import Array
from nntrain.model import Model
from nntrain.tasks import Decision, Results
from nntrain.tasks.metrics import Metrics


@dataclass(frozen=True)
class Evaluation:
    model: Model
    subject: str
    """Which rows were scored, in words."""
    truth: Array
    estimates: Array
    rows: Array
    """Some of the scored rows, as positions in `truth`: all, unless there are very many."""
    x: Array
    """Those rows, as `Dataset.x` holds them."""
    estimate: Callable[[Array], Array]
    """Scores an altered copy of `x` in the same way."""

    @cached_property
    def metrics(self) -> Metrics:
        return self.model.task.metrics(self.truth, self.estimates, self.model.decision)

    @cached_property
    def baseline(self) -> Metrics:
        """The metrics of always giving the model's baseline estimate."""
        constant = np.broadcast_to(self.model.baseline, self.estimates.shape)
        return self.model.task.metrics(self.truth, constant, Decision())

    @cached_property
    def results(self) -> Results:
        return self.model.task.results(self.truth, self.estimates, self.model.decision)
