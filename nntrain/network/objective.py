"""The mean loss of a batch, by the loss's twin where it has one."""

import numpy as np

from nntrain.core.types import Array, Engine
from nntrain.engine.losses import LossTwin, loss_twin
from nntrain.engine.tape import in_python
from nntrain.losses import Loss, mean_loss
from nntrain.network.substitution import EDITED, NUMPY_IN_USE, chosen_twin, note_edit


class Objective:
    """What training lowers."""

    def __init__(self, loss: Loss, engine: Engine) -> None:
        self.loss = loss
        self.twin: LossTwin | None = None
        self.why_slow = NUMPY_IN_USE
        if engine == "fast":
            self.twin, self.why_slow = chosen_twin(loss, lambda: loss_twin(loss))
        if self.why_slow == EDITED:
            note_edit(loss.type_name())

    def write(self, y: Array, target: Array, weights: Array, dy: Array, mean: Array) -> None:
        """Write the weighted mean loss into mean[0], and its gradient into `dy`.

        The outputs are divided evenly into one row for each of `weights`, so that the loss sees
        each step of a sequence as a sample of its own.
        """
        weights = weights.ravel()
        (y, target), dy = self._in_rows(y, target, len(weights)), dy.reshape(len(weights), -1)
        if self.twin is not None:
            self.twin(y, target, weights, dy, mean)
        else:
            in_python(lambda: mean.fill(mean_loss(self.loss, y, target, weights, dy)))

    def of(self, y: Array, target: Array, weights: Array) -> float:
        self.write(y, target, weights, np.empty(y.shape, y.dtype), mean := np.empty(1))
        return float(mean[0])

    def of_each(self, y: Array, target: Array, weights: Array) -> Array:
        """Each sample's weighted loss. Their mean is what `of` gives."""
        y, target = self._in_rows(y, target, weights.size)
        losses = np.empty(len(y), y.dtype)
        (self.twin or self.loss).measure(y, target, losses, np.empty(y.shape, y.dtype))
        return np.asarray((weights.ravel() * losses).reshape(len(weights), -1).mean(axis=1))

    def _in_rows(self, y: Array, target: Array, rows: int) -> tuple[Array, Array]:
        takes_classes = self.loss.takes == "classes"
        return y.reshape(rows, -1), target.ravel() if takes_classes else target.reshape(rows, -1)
