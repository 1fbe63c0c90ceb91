"""Running a stack on sequences that end in padding.

The network finds each sample's real length in its input. Then, around every layer, it sets y and dx
to 0 in the padding. So a layer that works on each step alone needs to know nothing of it.
"""

from dataclasses import dataclass

import numpy as np

from nntrain.core.types import Array
from nntrain.engine import padding as kernels
from nntrain.engine.primitives import copy
from nntrain.engine.team import NumPyTeam
from nntrain.engine.twins import TeamOwn
from nntrain.layers import Sequence
from nntrain.layers.base import Part, Passes
from nntrain.layers.steps import real_lengths


class Lengths:
    """How the real length at each place in a stack follows from the input's."""

    def __init__(self, root: Part, padding: float) -> None:
        """`padding` is the value that fills the padding: NaN, or a token."""
        self.padding = padding
        self._tables: dict[tuple[int, ...], int] = {}
        self.places: dict[str, tuple[int | None, int | None]] = {}
        """For each layer that gets a sequence, the rows of `tables` for its input and output."""
        self._follow("", root, np.arange(root.input_shape[0] + 1).clip(1))
        self.tables = np.array(list(self._tables), np.int64)
        """Each row gives the lengths at some place, for every length of the input."""

    def _follow(self, name: str, part: Part, given: Array) -> Array | None:
        before, in_a_row = self._row(given), isinstance(part.layer, Sequence)
        result = part.layer.output_lengths(given, part.plan, part.input_shape)
        current: Array | None = given
        for position, inner in enumerate(part.plan.parts):
            if not in_a_row:
                current = given if inner.input_shape[:-1] == part.input_shape[:-1] else None
            if current is not None:
                current = self._follow(f"{name}.{inner.name}".lstrip("."), inner, current)
            if in_a_row or (position == 0 and inner.plan.shape[:-1] == part.plan.shape[:-1]):
                result = current
        self.places[name] = before, None if result is None else self._row(result)
        return result

    def _row(self, table: Array) -> int:
        return self._tables.setdefault(tuple(table.tolist()), len(self._tables))


@dataclass(frozen=True)
class Side:
    """A layer's input or output, where that is a sequence."""

    table: Array
    lengths: Array
    """The current batch's."""

    def clear_padding(self, values: Array, own: TeamOwn) -> None:
        if isinstance(own.team, NumPyTeam):
            values[np.arange(values.shape[1]) >= self.lengths[:, None]] = 0
            return
        steps = _by_step(values)
        own.team.split(len(steps), lambda _, s: kernels.clear_padding(steps[s], self.lengths[s]))


@dataclass(frozen=True)
class MaskedPasses:
    passes: Passes
    input: Side
    output: Side | None

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        self.passes.forward(x, y, own)
        if self.output is not None:
            self.output.clear_padding(y, own)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        self.passes.backward(x, y, dy, dx, own)
        if own.needs_dx:
            self.input.clear_padding(dx, own)


@dataclass(frozen=True)
class PaddedPasses:
    """Runs a whole stack. It finds the lengths, and works on copies of x and dy without padding."""

    stack: MaskedPasses
    plan: Lengths
    lengths: Array
    x: Array
    dy: Array

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        if isinstance(own.team, NumPyTeam):
            self.lengths[:, : len(x)] = self.plan.tables[:, real_lengths(x, self.plan.padding)]
        else:
            kernels.find_lengths(_by_step(x), self.plan.padding, self.plan.tables, self.lengths)
        _copy(x, self.x, self.stack.input, own)
        self.stack.forward(self.x, y, own)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        _copy(dy, self.dy, self.stack.output, own)
        self.stack.backward(self.x, y, self.dy, dx, own)


def _copy(given: Array, result: Array, side: Side | None, own: TeamOwn) -> None:
    if isinstance(own.team, NumPyTeam):
        result[...] = given
    else:
        own.team.elementwise(copy, (given, result))
    if side is not None:
        side.clear_padding(result, own)


def _by_step(values: Array) -> Array:
    return values.reshape(*values.shape[:2], -1)
