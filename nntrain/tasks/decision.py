"""The fitted values with which a task turns scores into predictions."""

import numpy as np

from nntrain.core.options import Options
from nntrain.core.types import Array
from nntrain.layers.base import Graph
from nntrain.tasks.thresholds import Curve


class Decision(Options):
    """The fitted values that turn scores into predictions. The defaults change nothing."""

    temperature: float = 1.0
    prior: tuple[float, ...] | None = None
    """The log of each class's share. A high temperature leads to it, and not to equal shares."""
    smoothing: float = 0.0
    """This fraction of probability is spread evenly, so that no class is ruled out."""
    threshold: float | None = None
    """The positive class is predicted from this probability up."""
    preference: tuple[float, ...] | None = None
    """Class weights. The prediction is the class with the largest weight times probability."""
    limits: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    """The lowest and highest numbers to predict."""
    curve: Curve = ()
    """What each threshold did on the validation rows, so that another can be chosen later."""
    parts: tuple[Decision, ...] = ()
    """With several targets, each one's own."""

    def calibrated(self, scores: Array) -> Array:
        """Logits with the fitted temperature."""
        logits = scores / self.temperature
        if self.prior is not None:
            logits += self._pull()
        return logits

    def export_calibrated(self, scores: str, onnx: Graph) -> str:
        logits = onnx.Div(scores, np.float64(self.temperature))
        return logits if self.prior is None else onnx.Add(logits, self._pull())

    def _pull(self) -> Array:
        """(scores - prior) / temperature + prior is scores / temperature plus this."""
        return np.asarray(np.array(self.prior) * (1 - 1 / self.temperature))
