"""A stack together with its loss, which may take over the stack's last softmax or sigmoid."""

from dataclasses import dataclass

from nntrain.core.types import Shape
from nntrain.layers import Layer, LogSoftmax, Sigmoid, Softmax
from nntrain.layers.base import Stack
from nntrain.losses import ClassLoss, Loss
from nntrain.network.planning import plan_stack

_LINKS: dict[type[Layer], str] = {Softmax: "softmax", LogSoftmax: "log_softmax", Sigmoid: "sigmoid"}


@dataclass(frozen=True)
class Head:
    """A stack as it was written, and the loss that it is trained with."""

    stack: Stack
    loss: Loss

    @property
    def loss_takes_logits(self) -> bool:
        return isinstance(self.loss, ClassLoss) or self.loss.takes == "classes"

    @property
    def trained(self) -> Stack:
        """The layers that run. A last softmax or sigmoid is left to a loss that applies it."""
        if self.loss_takes_logits and is_fusable_link(self.stack[-1]):
            return self.stack[:-1]
        return self.stack

    def plugin_names(self, shape: Shape) -> tuple[str, ...]:
        layers = (part.layer for _, part, _ in plan_stack(self.stack, shape).walk())
        own = {choice.type_name() for choice in (*layers, self.loss) if not choice.is_built_in()}
        return tuple(sorted(own))


def link_of(layer: Layer) -> str | None:
    """Whether the layer is a "softmax", a "log_softmax" or a "sigmoid"; None for any other."""
    for kind, name in _LINKS.items():
        if isinstance(layer, kind):
            return name
    name = type(layer).__name__.lower()  # A student may well write a Softmax of their own.
    return name if name in ("softmax", "sigmoid") else None


def is_fusable_link(layer: Layer) -> bool:
    """Whether the layer is known to compute exactly its link, so that a loss can replace it."""
    return type(layer) in _LINKS
