"""Layers that go on where their last call ended, so that generating never repeats a step.

Each stands in for a layer of a trained stack, and has the same parameters. Its input is
(rows, 1, width), and the rows are consecutive steps of one sequence.
"""

import math
from dataclasses import replace
from typing import NoReturn

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.layers.attention import Attention, by_head, joined, rotated
from nntrain.layers.base import Layer, Own, Param, Plan, Stack
from nntrain.layers.embedding import Positions
from nntrain.layers.recurrent import GRU, LSTM, Recurrent
from nntrain.layers.sequence import with_each
from nntrain.layers.softmax import softmax


class Cached(Layer):
    """What it remembers is in its state. Setting that to 0 begins a new sequence."""

    listed = False

    context: int
    """The most steps that it can take."""

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> NoReturn:
        raise TypeError("A cached layer cannot be trained: it keeps nothing for a backward pass.")

    def advance(self, steps: int, own: Own) -> slice:
        """The positions of the next `steps`."""
        start = int(own.position[0])
        own.position += steps
        return slice(start, start + steps)


class CachedPositions(Cached, Positions):
    def plan(self, shape: Shape) -> Plan:
        params = super().plan((self.context, *shape[1:])).params
        return Plan(shape, params, state={"position": Param((1,))})

    def forward(self, x: Array, y: Array, own: Own) -> None:
        y[...] = x + own.weight[self.advance(len(x), own), None]


class CachedAttention(Cached, Attention):
    """An earlier step's key and value never change, so they are kept and not made again."""

    def plan(self, shape: Shape) -> Plan:
        plan, d = super().plan(shape), shape[-1] // self.heads
        state = {
            "keys": Param((self.heads, d, self.context)),
            "values": Param((self.heads, self.context, d)),
            "position": Param((1,)),
        }
        return replace(plan, state=state, scratch={"heads": shape})

    def forward(self, x: Array, y: Array, own: Own) -> None:
        (project, mix), new = own.parts, self.advance(len(x), own)
        qkv = project.forward(x).swapaxes(0, 1)
        q, k, v = (by_head(part, self.heads)[0] for part in np.split(qkv, 3, axis=-1))
        if self.rotary:
            q, k = rotated(q, first=new.start), rotated(k, first=new.start)
        own.keys[..., new], own.values[:, new] = k.mT, v
        scores = q @ own.keys[..., : new.stop] / math.sqrt(q.shape[-1])
        visible = np.tri(len(x), new.stop, new.start, dtype=bool)
        heads = softmax(np.where(visible, scores, -np.inf)) @ own.values[:, : new.stop]
        own.heads[...] = joined(heads[None]).swapaxes(0, 1)
        y[...] = mix.forward(own.heads)


class CachedRecurrent(Cached, Recurrent):
    def plan(self, shape: Shape) -> Plan:
        state = {"carried": Param((1, 2, self.units))}  # h, and an LSTM's c
        return replace(super().plan(shape), state=state, scratch={})

    def forward(self, x: Array, y: Array, own: Own) -> None:
        state = own.carried.reshape(1, -1)[:, : self.memories * self.units]
        for t, a in enumerate(x @ own.weight + own.bias):
            state[...] = self.step(a, state[:, : self.units] @ own.recurrent, state, own)
            y[t] = state[0, : self.units]


class CachedGRU(CachedRecurrent, GRU):
    pass


class CachedLSTM(CachedRecurrent, LSTM):
    pass


STAND_INS: dict[type[Layer], type[Cached]] = {
    Positions: CachedPositions,
    Attention: CachedAttention,
    GRU: CachedGRU,
    LSTM: CachedLSTM,
}


def with_caches(stack: Stack, context: int) -> Stack:
    """The stack with each layer that has a stand-in replaced, at any depth."""

    def convert(layer: Layer) -> Layer:
        kind = STAND_INS.get(type(layer))
        return layer if kind is None else kind(**dict(layer), context=context)

    return with_each(stack, convert)
