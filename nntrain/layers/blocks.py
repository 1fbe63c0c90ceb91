"""Layers that hold other layers."""

from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from nntrain.core.errors import SettingError
from nntrain.core.options import one_or_many, option
from nntrain.core.types import Array, Shape
from nntrain.core.wording import spell_shape
from nntrain.layers.base import Graph, Layer, Own, Part, Plan, Stack
from nntrain.layers.convolution import Conv1d, Conv2d
from nntrain.layers.dense import Dense
from nntrain.layers.sequence import Sequence, plan_branch
from nntrain.layers.shapes import Reshape


class Repeat(Sequence):
    """The layers, several times over. Each copy has weights of its own."""

    times: int = option(..., "How many copies.", gt=0)

    def order(self) -> list[int]:
        return super().order() * self.times

    def layer_count(self) -> int:
        return super().layer_count() * self.times

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({"times": 2, "layers": [{"type": "dense", "units": 4}, "tanh"]}, (7,))]


class Residual(Layer):
    """y = x + layers(x). Where the shapes differ, x goes through a learned linear projection."""

    layers: Stack = option(..., "The branch, in order.", min_length=1)
    shortcut: Stack = option(
        (), "Layers for x to go through, in place of that.", exclude_if=lambda layers: not layers
    )

    def plan(self, shape: Shape) -> Plan:
        branch = plan_branch("layers", self.layers, shape)
        output = branch.plan.shape
        if self.shortcut:
            shortcut = plan_branch("shortcut", self.shortcut, shape)
            if shortcut.plan.shape != output:
                raise ValueError(
                    f"adds {spell_shape(output)} from layers to "
                    f"{spell_shape(shortcut.plan.shape)} from shortcut. Give both the same shape."
                )
            return Plan(output, parts=(branch, shortcut))
        if output == shape:
            return Plan(output, parts=(branch,))
        projection = Part.of("projection", _projection(shape, output), shape)
        return Plan(output, parts=(branch, projection))

    def forward(self, x: Array, y: Array, own: Own) -> None:
        branch, *projection = own.parts
        shortcut = projection[0].forward(x) if projection else x
        y[...] = branch.forward(x) + shortcut

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """Both paths get dy, and dx is the sum of what they give back."""
        branch, *projection = own.parts
        shortcut = projection[0].backward(x, dy) if projection else dy
        dx[...] = branch.backward(x, dy) + shortcut

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        branch, *projection = (onnx.layer(part, x) for part in own.parts)
        return onnx.Add(branch, projection[0] if projection else x)

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        dense, conv = {"type": "dense", "units": 4}, {"type": "conv2d", "filters": 3, "stride": 2}
        return [
            ({"layers": [dense, "tanh"]}, (4,)),
            ({"layers": [dense, "relu"]}, (7,)),
            ({"layers": [conv, "relu"]}, (5, 4, 2)),
            ({"layers": ["max_pool2d"]}, (5, 7, 2)),
            ({"layers": [conv], "shortcut": [conv, "tanh"]}, (5, 4, 2)),
        ]


class Gated(Layer):
    """y = layers(x) gate(x), elementwise. Both branches must give the same shape."""

    layers: Stack = option(..., "The first branch, in order.", min_length=1)
    gate: Stack = option(
        ..., "The second branch, which often ends in sigmoid or silu.", min_length=1
    )

    def plan(self, shape: Shape) -> Plan:
        value = plan_branch("layers", self.layers, shape)
        gate = plan_branch("gate", self.gate, shape)
        if value.plan.shape != gate.plan.shape:
            raise ValueError(
                f"multiplies {spell_shape(value.plan.shape)} from layers by "
                f"{spell_shape(gate.plan.shape)} from gate. Give both the same shape."
            )
        return Plan(value.plan.shape, parts=(value, gate))

    def forward(self, x: Array, y: Array, own: Own) -> None:
        value, gate = own.parts
        y[...] = value.forward(x) * gate.forward(x)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """Each branch gets dy times the other's output; dx is the sum of what they give back."""
        value, gate = own.parts
        dx[...] = value.backward(x, dy * gate.y) + gate.backward(x, dy * value.y)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Mul(*(onnx.layer(part, x) for part in own.parts))

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        dense = {"type": "dense", "units": 4}
        return [({"layers": [dense], "gate": [dense, "sigmoid"]}, (7,))]


class Concat(Layer):
    """y = the branches' outputs side by side, along the last axis. An empty branch gives x."""

    branches: tuple[Annotated[Stack, BeforeValidator(one_or_many)], ...] = option(
        ..., "Each is a list of layers, and all of them get x.", min_length=1
    )

    def plan(self, shape: Shape) -> Plan:
        parts = []
        for index, layers in enumerate(self.branches):
            try:
                branch = plan_branch(str(index), layers or (Reshape(shape=shape),), shape)
            except SettingError as error:
                raise SettingError(error.message, ("branches", index, *error.key[1:])) from error
            parts.append(branch)
        shapes = [part.plan.shape for part in parts]
        if len({output[:-1] for output in shapes}) > 1:
            raise ValueError(
                f"cannot join {', '.join(map(spell_shape, shapes))}. Give the branches' outputs "
                "the same shape, apart from the last axis."
            )
        return Plan((*shapes[0][:-1], sum(output[-1] for output in shapes)), parts=tuple(parts))

    def layer_count(self) -> int:
        return sum(layer.layer_count() for layers in self.branches for layer in layers) or 1

    def forward(self, x: Array, y: Array, own: Own) -> None:
        y[...] = np.concatenate([branch.forward(x) for branch in own.parts], axis=-1)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """Each branch gets its own slice of dy; dx is the sum of what they give back."""
        ends = np.cumsum([branch.y.shape[-1] for branch in own.parts])
        slices = np.split(dy, ends[:-1], axis=-1)
        dx[...] = sum(branch.backward(x, d) for branch, d in zip(own.parts, slices, strict=True))

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Concat(*(onnx.layer(branch, x) for branch in own.parts), axis=-1)

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        dense = {"type": "dense", "units": 3}
        branches = [[dense, "tanh"], [], ["sigmoid", dense], "tanh"]
        return [({"branches": branches}, (4,)), ({"branches": branches[:2]}, (3, 2))]


def _projection(shape: Shape, output: Shape) -> Layer:
    if len(output) == len(shape) == 1:
        return Dense(units=output[0], init="lecun_uniform")
    sides = list(zip(shape, output[:-1], strict=False))
    if (
        len(output) not in (2, 3)
        or len(output) - len(shape) not in (0, 1)
        or any(a < b for a, b in sides)
    ):
        raise ValueError(
            f"cannot project its input of {spell_shape(shape)} onto its branch's "
            f"{spell_shape(output)}. Move the layers that reshape out of the block."
        )
    sizes, strides = zip(*(_shrinking(*pair) for pair in sides), strict=True)
    settings: dict[str, Any] = {"filters": output[-1], "padding": "valid", "init": "lecun_uniform"}
    if len(output) == 2:
        return Conv1d(kernel=sizes[0], stride=strides[0], **settings)
    return Conv2d.model_validate({"kernel": sizes, "stride": strides, **settings})


def _shrinking(length: int, outputs: int) -> tuple[int, int]:
    """The size and stride of a window that shrinks `length` to `outputs`. Its size is 1 if some
    stride allows that; otherwise the windows together cover the whole input.
    """
    stride = -(-length // outputs)
    if -(-length // stride) == outputs:
        return 1, stride
    return length - (outputs - 1) * (length // outputs), length // outputs
