"""A moving average of the weights, which smooths out the noise of single steps."""

import math

from nntrain.core.types import Array
from nntrain.engine.kernels import kernel
from nntrain.engine.tape import kernels_only
from nntrain.optimizers import NUMBER

_UPDATES_PER_WINDOW = 16


class MovingAverage:
    def __init__(self, weights: Array, window: float) -> None:
        """`window` is in steps; 0 turns the average off."""
        self.weights, self.window = weights, float(window)
        self.values = weights.copy() if window else weights[:0]

    @kernels_only
    def update(self, clock: Array) -> None:
        if self.window:
            _blend(self.values, self.weights, clock, self.window)


@kernel
def _blend(average: Array, weights: Array, clock: Array, window: float) -> None:
    # Neighbouring steps differ little, so a pass over memory after each would be wasted.
    every = min(max(1, int(window / _UPDATES_PER_WINDOW)), 8)
    if int(clock[NUMBER]) % every == 0:
        # Early on the window is shorter, so that the random first weights are soon forgotten.
        share = average.dtype.type(1 - math.exp(-every / min(window, clock[NUMBER] / 4)))
        for i in range(len(average)):
            average[i] += share * (weights[i] - average[i])
