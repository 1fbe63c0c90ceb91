"""An optimizer's step as one pass over memory, compiled from the optimizer's own rule."""

import math
from collections.abc import Sequence

import numpy as np

from nntrain.core.types import Array, Values
from nntrain.engine.formulas import Formula
from nntrain.engine.kernels import kernel
from nntrain.engine.team import PRODUCTS_PER_VALUE, Team
from nntrain.optimizers import Optimizer


class OptimizerTwin:
    def __init__(self, optimizer: Optimizer, threads: int) -> None:
        def step(w: Values, g: Values, *rest: Values) -> tuple[Values, ...]:
            *moments, lr, t, decay, factor = rest
            return optimizer.step(w, g, tuple(moments), factor * lr, t, decay)

        moments, self.threads = optimizer.moments, threads
        numbers = "lr", "t", "decay", "factor"
        self.formula = Formula(step, ["w", "g", *moments], ["w", *moments], numbers)

    def step(
        self, arrays: Sequence[Array], lr: Array, t: Array, decay: float, factor: float = 1.0
    ) -> None:
        """`arrays` are w, g and the moments. `lr` and `t` each hold one number."""
        team = Team(self.threads, PRODUCTS_PER_VALUE * len(arrays[0]))
        self.formula(team, arrays, [lr, t, np.array([decay]), np.array([factor])])


@kernel
def clip(g: Array, limit: float) -> None:
    """As `optimizers.clipped`, in place."""
    total = 0.0
    for i in range(len(g)):
        total += float(g[i]) * float(g[i])
    if total > limit * limit:
        for i in range(len(g)):
            g[i] *= np.float32(limit / math.sqrt(total))


@kernel
def move_towards(weights: Array, share: Array, average: Array) -> None:
    """average += share[0] (weights - average), with no pass over memory if the share is 0."""
    if share[0]:
        for i in range(len(average)):
            average[i] += np.float32(share[0]) * (weights[i] - average[i])
