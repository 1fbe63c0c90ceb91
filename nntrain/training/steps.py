"""The training step: inputs, forward, loss, backward and update."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from nntrain.core.types import Array
from nntrain.engine.steps import StepTape
from nntrain.network.buffers import Batch
from nntrain.network.objective import Objective

_MOST_STEPS = 1024
_MOST_TARGETS = 1 << 17


class Steps:
    """Takes steps on batches of one size, one after another in Python."""

    def __init__(
        self,
        batch: Batch,
        fill: Callable[[Array, Array], None],
        objective: Objective,
        update: Callable[[Array], None],
        losses_in_a_row: int = 1,
    ) -> None:
        """`fill(rows, x)` makes the inputs, and `update(settings)` moves the weights."""
        self.batch, self.size = batch, len(batch.x)
        rows = np.zeros(self.size, np.intp)
        weights = np.zeros(self.size * losses_in_a_row, np.float32)
        takes_classes = objective.loss.takes == "classes"
        targets = np.zeros(len(weights), np.intp) if takes_classes else np.zeros_like(batch.y)
        self.capacity = max(1, min(_MOST_STEPS, _MOST_TARGETS // targets.size))
        """The most steps that `take` takes at once."""
        settings, self.loss = np.zeros(3), np.zeros(1)
        self.current = rows, targets, weights, settings
        """What differs from step to step."""
        self.until_loss: dict[str, Callable[[], object]] = {
            "inputs": partial(fill, rows, batch.x),
            "forward": batch.forward,
            "loss": partial(objective.write, batch.y, targets, weights, batch.dy, self.loss),
        }
        self.after_loss: dict[str, Callable[[], object]] = {
            "backward": batch.backward,
            "update": partial(update, settings),
        }

    def take(self, rows: Array, targets: Array, weights: Array, settings: Array) -> list[float]:
        """Take a step for each row of `settings`, and return their losses.

        A loss that is not finite is the last, and the weights and the batch stay as they then were.
        """
        given = zip((rows, targets, weights, settings), self.current, strict=True)
        return self._take([values.reshape(-1, *one.shape) for values, one in given])

    def _take(self, inputs: list[Array]) -> list[float]:
        losses = []
        for step in range(len(inputs[0])):
            for current, values in zip(self.current, inputs, strict=True):
                current[...] = values[step]
            _call_each(self.until_loss)
            losses.append(float(self.loss[0]))
            if not math.isfinite(losses[-1]):
                break
            _call_each(self.after_loss)
        return losses


class TapedSteps(Steps):
    """Records one step, and plays it many times. `fill` and `update` must suit a tape."""

    def _take(self, inputs: list[Array]) -> list[float]:
        return self._tape.take(inputs)

    @cached_property
    def _tape(self) -> StepTape:
        find_loss, learn = (partial(_call_each, p) for p in (self.until_loss, self.after_loss))
        return StepTape(self.current, find_loss, self.loss, learn, self.capacity)


def _call_each(parts: dict[str, Callable[[], object]]) -> None:
    for part in parts.values():
        part()
