"""The training step, recorded once and then taken many times in a row without Python."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from nntrain.core.types import Array
from nntrain.engine.kernels import kernel
from nntrain.engine.tape import Tape
from nntrain.losses import Loss, write_mean
from nntrain.network.buffers import Batch

_MOST_STEPS = 1024
_WAITING_TARGETS = 1 << 17


class Steps:
    """Steps on batches of one size. What differs from step to step waits in queues."""

    def __init__(
        self,
        batch: Batch,
        fill: Callable[[Array, Array], None],
        loss: Loss,
        update: Callable[[Array], None],
    ) -> None:
        """`fill(rows, x)` makes the inputs, and `update(clock)` moves the weights. Both must be as
        `kernels_only` says.
        """
        self.batch, self.size = batch, len(batch.x)
        self.capacity = max(1, min(_MOST_STEPS, _WAITING_TARGETS // batch.y.size))
        rows, clock, mean = np.zeros(self.size, np.intp), np.zeros(2), np.zeros(1)
        weights, row_losses = np.zeros((2, self.size), np.float32)
        targets = np.zeros_like(rows if loss.takes == "classes" else batch.y)
        self._current = rows, targets, weights, clock
        self._queues = [np.zeros((self.capacity, *a.shape), a.dtype) for a in self._current]
        self._taken, self._losses, self._mean = np.zeros(1, int), np.zeros(self.capacity), mean
        self.parts: dict[str, Callable[[], object]] = {
            "inputs": partial(fill, rows, batch.x),
            "forward": batch.forward,
            "loss": partial(
                write_mean, loss, batch.y, targets, weights, row_losses, batch.dy, mean
            ),
            "check": partial(_note_loss, mean, self._losses, self._taken),
            "backward": batch.backward,
            "update": partial(update, clock),
        }

    def take(self, rows: Array, targets: Array, weights: Array, clocks: Array) -> list[float]:
        """One step for each clock. Returns their losses; one that is not finite is the last, and
        leaves the weights and the batch as they were when it was found.
        """
        for queue, values in zip(self._queues, (rows, targets, weights, clocks), strict=True):
            queue[: len(clocks)] = values.reshape(len(clocks), *queue.shape[1:])
        self._taken[0] = self._mean[0] = 0
        try:
            self._tape.play(len(clocks))
        except FloatingPointError:
            if math.isfinite(self._mean[0]):
                raise
            return [*self._losses[: self._taken[0]].tolist(), float(self._mean[0])]
        return list(self._losses[: len(clocks)].tolist())

    @cached_property
    def _tape(self) -> Tape:
        def step() -> None:
            for queue, current in zip(self._queues, self._current, strict=True):
                _take_next(
                    queue.ravel().view(np.uint8), self._taken, current.ravel().view(np.uint8)
                )
            for part in self.parts.values():
                part()

        return Tape(step)


@kernel
def _take_next(queue: Array, taken: Array, current: Array) -> None:
    start = np.uint64(taken[0] * len(current))
    for i in range(np.uint64(len(current))):
        current[i] = queue[start + i]


@kernel
def _note_loss(mean: Array, losses: Array, taken: Array) -> None:
    if not math.isfinite(mean[0]):
        raise FloatingPointError
    losses[taken[0]] = mean[0]
    taken[0] += 1
