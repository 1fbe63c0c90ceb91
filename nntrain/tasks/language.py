"""Predicting each next token of a text."""

import math
from collections.abc import Sequence

import numpy as np

from nntrain.core.errors import SettingError
from nntrain.core.types import Array, Shape
from nntrain.core.wording import counted
from nntrain.layers.base import Stack
from nntrain.losses import ClassLoss, Loss
from nntrain.network.head import Head
from nntrain.tasks.decision import Decision
from nntrain.tasks.metrics import Metrics
from nntrain.tasks.results import Results
from nntrain.tasks.tagging import Tagging


class Language(Tagging):
    """Tagging in which each step's class is the token that follows it.

    The classes have no names here: the schema's vocabulary has them.
    """

    kind = "language"
    answer_name = "token"
    monitors = ("log_loss", "accuracy")
    curve_metrics = ("accuracy",)
    tables = ()
    plots = ()
    kept_classes = 0

    def labels(self) -> Array:
        return np.arange(self.width)

    def fit_head(self, stack: Stack, loss: Loss | None, shape: Shape) -> Head:
        if (stack[0].index_limit() or 0) < self.width:
            raise SettingError(
                f"must be an embedding of {counted(self.width, 'token')}. Begin with "
                "{type: embedding, units: 128}, which takes its tokens from the text.",
                ("model", 0),
            )
        if isinstance(loss, ClassLoss) and loss.class_weights is not None:
            raise SettingError("does not suit language. Remove it.", ("loss", "class_weights"))
        if stack[0].padding_token() is not None:
            raise SettingError("does not suit language. Remove it.", ("model", 0, "padding"))
        return super().fit_head(stack, loss, shape)

    @property
    def takes_threshold(self) -> bool:
        return False

    def baseline(self, y: Array) -> Array:
        """Each token is counted once more, so that none is ruled out."""
        counts = self.counts(y) + 1
        return np.asarray(counts / counts.sum())

    @property
    def summary_metrics(self) -> tuple[str, ...]:
        return "log_loss", "perplexity", "accuracy"

    def metrics(self, results: Results) -> Metrics:
        loss = self.error(results)
        return {
            "rows": len(results.truth),
            "log_loss": loss,
            "perplexity": math.exp(loss),
            "accuracy": float(np.mean(results.truth == results.predicted)),
        }

    def details(self, results: Results) -> dict[str, object]:
        return {}

    def describe(self) -> str:
        return f"Language: each next token, of {self.width:,} different ones"

    def describe_width(self) -> str:
        return f"{counted(self.width, 'token')} at each of {counted(self.answers, 'step')}"

    def describe_baseline(self, baseline: Sequence[float]) -> str:
        return "the tokens' frequencies"

    def describe_rare_classes(self, results: Results) -> list[str]:
        return []

    def export_metadata(self, decision: Decision) -> dict[str, str]:
        return {}
