"""The outcome of scoring a model on some rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from nntrain.core.types import Array
from nntrain.model import Model
from nntrain.tasks import Results
from nntrain.tasks.metrics import Metrics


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
