"""Taking many training steps in a row without returning to Python."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from nntrain.core.types import Array
from nntrain.engine.kernels import kernel
from nntrain.engine.tape import Tape


class StepTape:
    """One training step on a tape. What differs from step to step waits in queues."""

    def __init__(
        self,
        inputs: Sequence[Array],
        find_loss: Callable[[], object],
        loss: Array,
        learn: Callable[[], object],
        capacity: int,
    ) -> None:
        """A step fills `inputs` from the queues, and calls `find_loss`, which writes loss[0]. If
        that is finite, it calls `learn`.
        """
        self._queues = [np.zeros((capacity, *array.shape), array.dtype) for array in inputs]
        self._loss, self._losses, self._taken = loss, np.zeros(capacity), np.zeros(1, int)

        def step() -> None:
            for queue, current in zip(self._queues, inputs, strict=True):
                _take_next(_as_bytes(queue), self._taken, _as_bytes(current))
            find_loss()
            _note_loss(loss, self._losses, self._taken)
            learn()

        self._tape = Tape(step)

    def take(self, inputs: Sequence[Array]) -> list[float]:
        """Take a step for each row of `inputs`, up to the first whose loss is not finite."""
        count = len(inputs[0])
        for queue, values in zip(self._queues, inputs, strict=True):
            queue[:count] = values
        self._taken[0] = self._loss[0] = 0
        try:
            self._tape.play(count)
        except FloatingPointError:
            if math.isfinite(self._loss[0]):
                raise
            return [*self._losses[: self._taken[0]].tolist(), float(self._loss[0])]
        return list(self._losses[:count].tolist())


def _as_bytes(array: Array) -> Array:
    """One compiled kernel then serves arrays of every type."""
    return array.ravel().view(np.uint8)


@kernel
def _take_next(queue: Array, taken: Array, current: Array) -> None:
    start = np.uint64(taken[0] * len(current))
    for i in range(np.uint64(len(current))):
        current[i] = queue[start + i]


@kernel
def _note_loss(loss: Array, losses: Array, taken: Array) -> None:
    if not math.isfinite(loss[0]):
        raise FloatingPointError
    losses[taken[0]] = loss[0]
    taken[0] += 1
