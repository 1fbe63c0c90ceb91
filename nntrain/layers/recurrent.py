"""Layers that read a sequence one step at a time, and carry a state along."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal

import numpy as np

from nntrain.core.options import option
from nntrain.core.types import Array, Shape
from nntrain.layers.activations import sigmoid
from nntrain.layers.base import Graph, Layer, Own, Param, Part, Plan
from nntrain.layers.blocks import Concat
from nntrain.layers.initializers import weights
from nntrain.layers.steps import real_steps, require_sequence


class Recurrent(Layer):
    """At each step, a = x W + b and r = h U go into the gates, which give the next state.

    The state is h, followed by anything else that the layer remembers. It starts at 0, and passes
    through padding unchanged.
    """

    gates: ClassVar[int]
    memories: ClassVar[int]
    """How many vectors of `units` make up the state."""

    units: int = option(..., "The length of the state h.", gt=0)
    output: Literal["last", "all"] = option("last", "The last h, or the h of every step.")
    direction: Literal["forward", "backward", "both"] = option(
        "forward", "`both` reads each way with weights of its own, and joins the two outputs."
    )

    def plan(self, shape: Shape) -> Plan:
        steps, width = require_sequence(shape)
        if self.direction == "both":
            ways = [
                (self.model_copy(update={"direction": way}),) for way in ("forward", "backward")
            ]
            both = Part.of("both", Concat.model_construct(branches=tuple(ways)), shape)
            return Plan(both.plan.shape, parts=(both,))
        size = self.gates * self.units
        return Plan(
            (self.units,) if self.output == "last" else (steps, self.units),
            params={
                "weight": weights((width, size), "lecun_uniform"),
                "recurrent": weights((self.units, size), "glorot_uniform"),
                **self.biases(),
            },
            scratch={"before": (steps, self.memories * self.units)},
        )

    def order(self, steps: int) -> range:
        return range(steps)[:: -1 if self.direction == "backward" else 1]

    def forward(self, x: Array, y: Array, own: Own) -> None:
        if own.parts:
            y[...] = own.parts[0].forward(x)
            return
        a, real = x @ own.weight + own.bias, real_steps(x, own)[..., None]
        state = np.zeros_like(own.before[:, 0])
        for t in self.order(x.shape[1]):
            own.before[:, t] = state
            r = state[:, : self.units] @ own.recurrent
            state = np.where(real[:, t], self.step(a[:, t], r, state, own), state)
            if self.output == "all":
                y[:, t] = state[:, : self.units]
        if self.output == "last":
            y[...] = state[:, : self.units]

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """Backpropagation through time: the steps are undone from the last to the first, and each
        hands the gradient of its state to the one before. dW and dU are summed over the steps.
        """
        if own.parts:
            dx[...] = own.parts[0].backward(x, dy)
            return
        a, real = x @ own.weight + own.bias, real_steps(x, own)[..., None]
        h = own.before[..., : self.units]
        r = h @ own.recurrent
        da, dr, dstate = np.zeros_like(a), np.zeros_like(r), np.zeros_like(own.before[:, 0])
        if self.output == "last":
            dstate[:, : self.units] = dy
        for t in reversed(self.order(x.shape[1])):
            if self.output == "all":
                dstate[:, : self.units] += dy[:, t]
            da[:, t], dr[:, t], dbefore = self.step_back(
                a[:, t], r[:, t], own.before[:, t], dstate * real[:, t], own
            )
            dbefore[:, : self.units] += dr[:, t] @ own.recurrent.T
            dstate = np.where(real[:, t], dbefore, dstate)
        each_step = (0, 1)
        own.grad.weight[...] = np.tensordot(x, da, (each_step, each_step))
        own.grad.recurrent[...] = np.tensordot(h, dr, (each_step, each_step))
        self.bias_gradients(da.sum(each_step), dr.sum(each_step), own)
        dx[...] = da @ own.weight.T

    @abstractmethod
    def biases(self) -> dict[str, Param]: ...

    @abstractmethod
    def step(self, a: Array, r: Array, state: Array, own: Own) -> Array:
        """The next state."""

    @abstractmethod
    def step_back(
        self, a: Array, r: Array, state: Array, dnext: Array, own: Own
    ) -> tuple[Array, Array, Array]:
        """da, dr, and the gradient that reaches `state` other than through r."""

    def bias_gradients(self, da: Array, dr: Array, own: Own) -> None:
        own.grad.bias[...] = da

    def export_as(
        self, operator: Any, order: list[int], x: str, own: Own, onnx: Graph, **settings: Any
    ) -> str:
        """ONNX has these layers, with the gates in another `order` and the steps first."""
        if own.parts:
            return onnx.layer(own.parts[0], x)

        def reordered(array: Array) -> Array:
            gates = np.split(array.T, self.gates)
            return np.concatenate([gates[index] for index in order])[None]

        recurrent_bias = np.zeros_like(own.bias)
        recurrent_bias[-self.units :] = getattr(own, "candidate_bias", 0)
        inputs = [
            onnx.Transpose(x, perm=[1, 0, 2]),
            reordered(own.weight),
            reordered(own.recurrent),
            np.hstack([reordered(own.bias), reordered(recurrent_bias)]),
        ]
        if lengths := onnx.lengths(own):
            inputs.append(onnx.Cast(lengths, to=np.int32))
        direction = "reverse" if self.direction == "backward" else "forward"
        every = operator(*inputs, hidden_size=self.units, direction=direction, **settings)
        y = onnx.Transpose(onnx.Squeeze(every, [1]), perm=[1, 0, 2])
        if self.output == "all":
            return y
        if self.direction == "backward" or not lengths:
            return onnx.Gather(y, 0 if self.direction == "backward" else -1, axis=1)
        return onnx.GatherND(y, onnx.Unsqueeze(onnx.Sub(lengths, 1), [1]), batch_dims=1)

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [
            ({"units": 3}, (4, 2)),
            ({"units": 2, "output": "all", "direction": "backward"}, (3, 4)),
            ({"units": 2, "direction": "both"}, (3, 2)),
        ]


class LSTM(Recurrent):
    """c = f c + i g, and h = o tanh(c); from (steps, width) to (units,), or to (steps, units).

    x W + h U + b has four parts. Sigmoids make them the input, forget and output gates i, f and o,
    and tanh makes the candidate g. Their order is i, f, g, o. The forget gate's bias starts at 1.
    """

    gates, memories = 4, 2

    def biases(self) -> dict[str, Param]:
        return {"bias": Param((4 * self.units,), lambda *_: np.repeat([0, 1, 0, 0], self.units))}

    def step(self, a: Array, r: Array, state: Array, own: Own) -> Array:
        i, f, g, o = self._gates(a + r)
        c = f * state[:, self.units :] + i * g
        return np.hstack([o * np.tanh(c), c])

    def step_back(
        self, a: Array, r: Array, state: Array, dnext: Array, own: Own
    ) -> tuple[Array, Array, Array]:
        i, f, g, o = self._gates(a + r)
        c_before, (dh, dc) = state[:, self.units :], np.hsplit(dnext, 2)
        tanh_c = np.tanh(f * c_before + i * g)
        dc = dc + dh * o * (1 - tanh_c**2)
        di, df, dg, do = dc * g, dc * c_before, dc * i, dh * tanh_c
        dz = np.hstack([di * i * (1 - i), df * f * (1 - f), dg * (1 - g**2), do * o * (1 - o)])
        return dz, dz, np.hstack([np.zeros_like(dh), dc * f])

    def _gates(self, z: Array) -> tuple[Any, ...]:
        i, f, g, o = np.hsplit(z, 4)
        return sigmoid(i), sigmoid(f), np.tanh(g), sigmoid(o)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return self.export_as(onnx.LSTM, [0, 3, 1, 2], x, own, onnx)


class GRU(Recurrent):
    """h = (1 - u) n + u h; from (steps, width) to (units,), or to (steps, units).

    a = x W + b and r = h U have three parts each. The reset gate is s = sigmoid(a0 + r0), the
    update gate is u = sigmoid(a1 + r1), and the candidate is
    n = tanh(a2 + s (r2 + candidate_bias)).
    """

    gates, memories = 3, 1

    def biases(self) -> dict[str, Param]:
        return {"bias": Param((3 * self.units,)), "candidate_bias": Param((self.units,))}

    def step(self, a: Array, r: Array, state: Array, own: Own) -> Array:
        _, u, n, _ = self._gates(a, r, own)
        return np.asarray((1 - u) * n + u * state)

    def step_back(
        self, a: Array, r: Array, state: Array, dnext: Array, own: Own
    ) -> tuple[Array, Array, Array]:
        s, u, n, recalled = self._gates(a, r, own)
        dn = dnext * (1 - u) * (1 - n**2)
        ds = dn * recalled * s * (1 - s)
        du = dnext * (state - n) * u * (1 - u)
        return np.hstack([ds, du, dn]), np.hstack([ds, du, dn * s]), dnext * u

    def bias_gradients(self, da: Array, dr: Array, own: Own) -> None:
        own.grad.bias[...] = da
        own.grad.candidate_bias[...] = dr[-self.units :]

    def _gates(self, a: Array, r: Array, own: Own) -> tuple[Any, ...]:
        (a0, a1, a2), (r0, r1, r2) = np.hsplit(a, 3), np.hsplit(r, 3)
        s, recalled = sigmoid(a0 + r0), r2 + own.candidate_bias
        return s, sigmoid(a1 + r1), np.tanh(a2 + s * recalled), recalled

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return self.export_as(onnx.GRU, [1, 0, 2], x, own, onnx, linear_before_reset=1)
