"""Dropout, with a mask that is computed from a key instead of being stored."""

from typing import Any

import numpy as np

from nntrain.core.types import Array
from nntrain.engine import draws, primitives
from nntrain.engine.kernels import kernel
from nntrain.engine.twins.base import Space, TeamOwn, Twin


class DropoutTwin(Twin):
    space = Space(workspace={"key": draws.KEY_SHAPE})

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        if own.training:
            draws.draw_key(own.rng, own.key)
        self._apply(x, y, own)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        self._apply(dy, dx, own)

    def _apply(self, given: Array, result: Array, own: TeamOwn) -> None:
        if not own.training:
            own.team.elementwise(primitives.copy, (given, result))
            return
        given, result = given.ravel(), result.ravel()
        key, rate = own.key.view(np.uint64), self.layer.rate
        own.team.split(
            len(given), lambda _, part: _drop(given[part], result[part], part.start, key, rate)
        )

    def same_draws(self, rng: np.random.Generator) -> Any:
        return draws.HashingGenerator(rng)


@kernel
def _drop(given: Array, result: Array, start: int, key: Array, rate: float) -> None:
    drawn = draws.prepared(key, start, rate)
    scale, zero = given.dtype.type(1 / (1 - rate)), given.dtype.type(0)
    for i in range(len(given)):
        result[i] = given[i] * (scale if draws.is_kept(i, drawn) else zero)
