"""Layers in a row are themselves a layer, which is how blocks nest."""

from typing import Any

from nntrain.core.errors import SettingError
from nntrain.core.options import option
from nntrain.core.types import Array, Shape
from nntrain.engine.tape import kernels_only, run
from nntrain.layers.base import Graph, Layer, Own, Part, Plan, Stack


class Sequence(Layer):
    """y = last(...first(x)): each layer's output is the next one's input."""

    layers: Stack = option(..., "The layers, in order.", min_length=1)

    def plan(self, shape: Shape) -> Plan:
        parts: list[Part] = []
        for position, index in enumerate(self.order()):
            parts.append(Part.of(str(position), self.layers[index], shape, ("layers", index)))
            shape = parts[-1].plan.shape
        return Plan(shape, parts=tuple(parts))

    def order(self) -> list[int]:
        return list(range(len(self.layers)))

    @kernels_only
    def forward(self, x: Array, y: Array, own: Own) -> None:
        for layer, inner, output, _ in own.parts[:-1]:
            run(layer.forward, x, output, inner)
            x = output
        last = own.parts[-1]
        run(last.layer.forward, x, y, last.own)

    @kernels_only
    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        steps = own.parts
        for index in range(len(steps) - 1, 0, -1):
            layer, inner, _, gradient = steps[index]
            given = steps[index - 1].y
            run(layer.backward, given, y, dy, gradient, inner)
            if not inner.needs_dx:
                return
            y, dy = given, gradient
        run(steps[0].layer.backward, x, y, dy, dx, steps[0].own)

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        for step in own.parts:
            x = onnx.layer(step, x)
        return x

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({"layers": [{"type": "dense", "units": 4}, "relu", "tanh"]}, (7,))]


def plan_branch(name: str, layers: tuple[Layer, ...], shape: Shape) -> Part:
    """Plan the layers that a config lists under `name`."""
    try:
        return Part.of(name, Sequence.model_construct(layers=layers), shape)
    except SettingError as error:
        raise SettingError(error.message, (name, *error.key[1:])) from error
