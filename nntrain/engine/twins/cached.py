"""The layers that generating uses, which go on where their last call ended."""

from functools import cached_property

import numpy as np

from nntrain.core.types import Array
from nntrain.engine.kernels import kernel
from nntrain.engine.primitives import add, copy, exp_of_logits
from nntrain.engine.twins.attention.twin import rotary_turns
from nntrain.engine.twins.base import Space, TeamOwn, Twin, lengths_of
from nntrain.engine.twins.recurrent import RecurrentTwin
from nntrain.layers.base import Part
from nntrain.layers.dense import rows


class _CachedTwin(Twin):
    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        self.layer.backward(x, y, dy, dx, own)  # It refuses.


class CachedPositionsTwin(_CachedTwin):
    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        _advance(own.position, len(x), self.layer.context)
        _add_positions(rows(x), own.weight, own.position, rows(y))


class CachedAttentionTwin(_CachedTwin):
    def prepare(self, *parts: Part) -> None:
        self.products = self.layer.context * self.input_shape[-1]
        self.space = Space(scratch={"heads": self.input_shape})

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        (project, mix), turns = own.parts, self.turns.astype(x.dtype)
        _advance(own.position, len(x), self.layer.context)
        arrays = (
            rows(project.forward(x)),
            own.keys,
            own.values,
            turns,
            own.position,
            rows(own.heads),
        )
        own.team.split(self.layer.heads, lambda _, some: _attend(*arrays, some.start, some.stop))
        mix.passes.forward(own.heads, y, mix.own)

    @cached_property
    def turns(self) -> Array:
        steps = self.layer.context if self.layer.rotary else 0
        return rotary_turns(steps, self.input_shape[-1] // self.layer.heads)


class CachedRecurrentTwin(_CachedTwin, RecurrentTwin):
    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        own.team.matmul(rows(x), own.weight, rows(own.gates))
        gates, h_before, memory, y = (
            rows(a)[None] for a in (own.gates, own.h_before, own.memory, y)
        )
        self.run([gates, h_before, memory, own.carried, y, lengths_of(own)], own)


@kernel
def _advance(position: Array, steps: int, context: int) -> None:
    if position[0] + steps > context:
        raise IndexError("The cache is full.")
    position[0] += steps


@kernel
def _add_positions(x: Array, weight: Array, end: Array, y: Array) -> None:
    for row in range(len(x)):
        add(x[row], weight[int(end[0]) - len(x) + row], y[row])


@kernel
def _attend(
    qkv: Array,
    keys: Array,
    values: Array,
    turns: Array,
    end: Array,
    out: Array,
    start: int,
    stop: int,
) -> None:
    """For the heads from `start` to `stop`. The rows of `qkv` are the steps just before `end`."""
    real, (_, d, context), width = qkv.dtype.type, keys.shape, out.shape[1]
    q, k, scores = np.empty(d, qkv.dtype), np.empty(d, qkv.dtype), np.empty(context, qkv.dtype)
    for head in range(start, stop):
        for row in range(len(qkv)):
            t, given = int(end[0]) - len(qkv) + row, qkv[row][head * d :]
            _turn(given, turns, t, q)
            _turn(given[width:], turns, t, k)
            for i in range(d):
                keys[head, i, t] = k[i]
            copy(given[2 * width :], values[head, t])
            weights = scores[: t + 1]
            weights[:] = 0
            for i in range(d):
                factor, along = q[i] * real(d**-0.5), keys[head, i]
                for j in range(len(weights)):
                    weights[j] += factor * along[j]
            top, total = weights[0], real(0)
            for j in range(len(weights)):
                top = max(top, weights[j])
            for j in range(len(weights)):
                weights[j] -= top
            exp_of_logits(weights)
            for j in range(len(weights)):
                total += weights[j]
            result = out[row][head * d : (head + 1) * d]
            result[:] = 0
            for j in range(len(weights)):
                share, value = weights[j] / total, values[head, j]
                for i in range(len(result)):
                    result[i] += share * value[i]


@kernel
def _turn(u: Array, turns: Array, step: int, result: Array) -> None:
    half = len(result) // 2
    copy(u, result)
    for i in range(half if len(turns) else 0):
        cos, sin = turns[step, i], turns[step, half + i]
        result[i], result[half + i] = u[i] * cos - u[half + i] * sin, u[i] * sin + u[half + i] * cos
