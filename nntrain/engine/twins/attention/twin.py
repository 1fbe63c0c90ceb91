"""Sharing the heads of a batch over threads."""

from functools import cached_property
from typing import Any

import numpy as np

from nntrain.core.types import Array
from nntrain.engine import draws
from nntrain.engine.twins.base import Space, TeamOwn, Twin, lengths_of
from nntrain.layers.attention import rotary_angles
from nntrain.layers.base import Part


class AttentionTwin(Twin):
    """Forward keeps only the logarithm of each softmax's divisor, and backward makes the scores
    again. Memory therefore grows with the steps, and not with their square.
    """

    def prepare(self, *parts: Part) -> None:
        steps, width = self.input_shape
        self.products = steps * steps * width * (1 if self.layer.causal else 2)
        self.space = Space(
            scratch={
                "heads": self.input_shape,
                "log_sums": (self.layer.heads, steps),
                "dqkv": (steps, 3 * width),
            },
            workspace={"key": draws.KEY_SHAPE},
        )

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        from nntrain.engine.twins.attention import blocks  # It needs Numba, a slow import.

        project, mix = own.parts
        if own.training and self.layer.dropout:
            draws.draw_key(own.rng, own.key)
        self._on_heads(blocks.forward, own, project.forward(x), own.heads, own.log_sums)
        mix.passes.forward(own.heads, y, mix.own)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        from nntrain.engine.twins.attention import blocks

        project, mix = own.parts
        dheads = mix.backward(own.heads, dy)
        self._on_heads(blocks.backward, own, project.y, own.heads, own.log_sums, dheads, own.dqkv)
        project.passes.backward(x, project.y, own.dqkv, dx, project.own)

    def same_draws(self, rng: np.random.Generator) -> Any:
        return draws.HashingGenerator(rng)

    def _on_heads(self, work: Any, own: TeamOwn, *arrays: Array) -> None:
        layer, turns = self.layer, self.turns.astype(own.heads.dtype)
        rate = layer.dropout if own.training else 0.0
        settings = turns, lengths_of(own), layer.causal, rate, own.key.view(np.uint64)
        own.team.split(
            len(own.heads) * layer.heads,
            lambda _, some: work(*arrays, *settings, some.start, some.stop),
        )

    @cached_property
    def turns(self) -> Array:
        steps, width = self.input_shape
        return rotary_turns(steps if self.layer.rotary else 0, width // self.layer.heads)


def rotary_turns(steps: int, d: int) -> Array:
    """For each step, the cosines of its angles and then their sines."""
    angles = rotary_angles(steps, d)
    return np.hstack([np.cos(angles), np.sin(angles)])
