"""Layers in a row are themselves a layer, which is how blocks nest."""

from collections.abc import Callable
from typing import Any

from nntrain.core.errors import SettingError
from nntrain.core.options import option
from nntrain.core.types import Array, Shape
from nntrain.layers.base import Graph, Layer, Own, Part, Plan, Stack


class Sequence(Layer):
    """y = last(...first(x)): each layer's output is the next one's input."""

    layers: Stack = option(..., "The layers, in order.", min_length=1)
    rate: float = option(
        1.0,
        "Its learning rate, as a share of the optimizer's.",
        gt=0,
        exclude_if=lambda rate: rate == 1,
    )

    def plan(self, shape: Shape) -> Plan:
        parts: list[Part] = []
        for position, index in enumerate(self.order()):
            parts.append(Part.of(str(position), self.layers[index], shape, ("layers", index)))
            shape = parts[-1].plan.shape
        return Plan(shape, parts=tuple(parts))

    def order(self) -> list[int]:
        """Which of `layers` runs at each position."""
        return list(range(len(self.layers)))

    def rate_factor(self) -> float:
        return self.rate

    def forward(self, x: Array, y: Array, own: Own) -> None:
        for part in own.parts:
            x = part.forward(x)
        y[...] = x

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """The chain rule: each layer's dx is the dy of the layer before it."""
        inputs = [x, *(part.y for part in own.parts[:-1])]
        for part, given in zip(reversed(own.parts), reversed(inputs), strict=True):
            dy = part.backward(given, dy)
            if not part.own.needs_dx:  # Nothing before it learns.
                return
        dx[...] = dy

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        for part in own.parts:
            x = onnx.layer(part, x)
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


def with_each(stack: Stack, change: Callable[[Layer], Layer]) -> Stack:
    """The stack with `change` applied to every layer, at any depth."""

    def convert(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(convert, value))
        if not isinstance(value, Layer):
            return value
        return change(value.model_copy(update={name: convert(own) for name, own in value}))

    return tuple(map(convert, stack))
