"""What does not depend on the state is one large product over all the steps."""

from typing import Any

from nntrain.core.types import Array
from nntrain.engine.primitives import clear, copy, sum_rows
from nntrain.engine.twins.base import Space, TeamOwn, Twin, lengths_of
from nntrain.layers import LSTM
from nntrain.layers.base import Part
from nntrain.layers.dense import rows


class RecurrentTwin(Twin):
    """Each thread takes its own samples through all the steps, and so waits for no other."""

    def prepare(self, *parts: Part) -> None:
        if parts[0].plan.parts:  # It reads both ways, with a layer for each.
            return
        (steps, width), units = self.input_shape, self.layer.units
        size = self.layer.gates * units
        self.is_lstm, self.products = isinstance(self.layer, LSTM), steps * (width + units) * size
        self.space = Space(
            scratch={
                **dict.fromkeys(["gates", "da"], (steps, size)),
                **dict.fromkeys(["h_before", "memory"], (steps, units)),
                "dr": (0 if self.is_lstm else steps, size),
                "last": (2, units),
            },
            per_thread={"sums": (size,)},
        )

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        if own.parts:
            own.parts[0].passes.forward(x, y, own.parts[0].own)
            return
        own.team.matmul(rows(x), own.weight, rows(own.gates))
        clear(own.last.ravel())
        arrays = own.gates, own.h_before, own.memory, own.last, self._by_step(y), lengths_of(own)
        own.team.split(len(x), lambda _, some: self.run([array[some] for array in arrays], own))

    def run(self, arrays: list[Any], own: TeamOwn) -> None:
        from nntrain.engine.twins.recurrent import loops  # It needs Numba, a slow import.

        candidate_bias = own.bias[:0] if self.is_lstm else own.candidate_bias
        backwards = self.layer.direction == "backward"
        settings: Any = own.recurrent, own.bias, candidate_bias, backwards
        loops.forward(*arrays, *settings)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        from nntrain.engine.twins.recurrent import loops

        if own.parts:
            own.parts[0].passes.backward(x, y, dy, dx, own.parts[0].own)
            return
        dr, backwards = own.da if self.is_lstm else own.dr, self.layer.direction == "backward"
        given = own.gates, own.h_before, own.memory, self._by_step(dy), lengths_of(own)
        settings: Any = own.recurrent, backwards, self.layer.output == "all"

        def through_time(_: int, some: slice) -> None:
            arrays: Any = [array[some] for array in (*given, own.da, dr)]
            loops.backward(*arrays, *settings)

        own.team.split(len(x), through_time)
        if not self.is_lstm:
            self._sum_steps(dr, own.grad.bias, own)
            copy(own.grad.bias[-self.layer.units :], own.grad.candidate_bias)
        self._sum_steps(own.da, own.grad.bias, own)
        own.team.matmul(rows(own.h_before).T, rows(dr), own.grad.recurrent)
        own.team.matmul(rows(x).T, rows(own.da), own.grad.weight)
        if own.needs_dx:
            own.team.matmul(rows(own.da), own.weight.T, rows(dx))

    def _by_step(self, y: Array) -> Array:
        return y.reshape(len(y), -1, self.layer.units)

    def _sum_steps(self, values: Array, total: Array, own: TeamOwn) -> None:
        threads = own.team.split(
            len(values), lambda thread, some: sum_rows(rows(values[some]), own.sums[thread])
        )
        sum_rows(own.sums[:threads], total)
