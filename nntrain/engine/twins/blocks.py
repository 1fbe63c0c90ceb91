"""Blocks and reshaping, with no temporary arrays."""

import math

from nntrain.core.types import Array
from nntrain.engine import primitives
from nntrain.engine.twins.base import Space, TeamOwn, Twin
from nntrain.layers.base import Part


class CopyTwin(Twin):
    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        own.team.elementwise(primitives.copy, (x, y))

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        own.team.elementwise(primitives.copy, (dy, dx))


class SliceTwin(Twin):
    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        self._move(y, x, own, inward=False)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        if own.needs_dx:
            own.team.elementwise(primitives.clear, [dx])
            self._move(dy, dx, own, inward=True)

    def _move(self, part: Array, whole: Array, own: TeamOwn, inward: bool) -> None:
        left = own.kept.start * math.prod(self.input_shape[1:])
        flat = [array.reshape(len(array), -1) for array in (part, whole)]
        own.team.rowwise(primitives.move_columns, flat, left, inward)


class SequenceTwin(Twin):
    """The last layer writes straight into y, and the first one into dx."""

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        *earlier, last = own.parts
        for part in earlier:
            x = part.forward(x)
        last.passes.forward(x, y, last.own)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        values = [x, *(part.y for part in own.parts[:-1]), y]
        gradients = [dx, *(part.dx for part in own.parts[1:]), dy]
        for i, part in reversed(list(enumerate(own.parts))):
            part.passes.backward(values[i], values[i + 1], gradients[i + 1], gradients[i], part.own)
            if not part.own.needs_dx:
                return


class ResidualTwin(Twin):
    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        branch, *projection = own.parts
        result = branch.forward(x)
        shortcut = projection[0].forward(x) if projection else x
        own.team.elementwise(primitives.add, (result, shortcut, y))

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        branch, *projection = own.parts
        branch.passes.backward(x, branch.y, dy, dx, branch.own)
        shortcut = projection[0].backward(x, dy) if projection else dy
        if own.needs_dx:
            own.team.elementwise(primitives.add_to, (shortcut, dx))


class GatedTwin(Twin):
    def prepare(self, *parts: Part) -> None:
        self.space = Space(scratch={"dbranch": self.output_shape})

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        value, gate = own.parts
        own.team.elementwise(primitives.times, (value.forward(x), gate.forward(x), y))

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        value, gate = own.parts
        for branch, other in ((value, gate), (gate, value)):
            own.team.elementwise(primitives.times, (dy, other.y, own.dbranch))
            branch.backward(x, own.dbranch)
        if own.needs_dx:
            own.team.elementwise(primitives.add, (value.dx, gate.dx, dx))


class ConcatTwin(Twin):
    def prepare(self, *parts: Part) -> None:
        widest = max((branch.plan.shape for branch in parts[0].plan.parts), key=math.prod)
        self.space = Space(scratch={"dbranch": widest})

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        left = 0
        for branch in own.parts:
            own.team.rowwise(primitives.move_columns, (branch.forward(x), y), left, True)
            left += branch.y.shape[-1]

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        left = 0
        for branch in own.parts:
            dbranch = own.dbranch.ravel()[: branch.y.size].reshape(branch.y.shape)
            own.team.rowwise(primitives.move_columns, (dbranch, dy), left, False)
            branch.backward(x, dbranch)
            if own.needs_dx:
                own.team.elementwise(
                    primitives.add_to if left else primitives.copy, (branch.dx, dx)
                )
            left += branch.y.shape[-1]
