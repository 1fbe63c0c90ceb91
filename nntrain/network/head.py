"""A stack together with its loss, which may take over the stack's last softmax or sigmoid."""

from dataclasses import dataclass

from nntrain.core.types import Shape
from nntrain.layers.base import Stack
from nntrain.layers.inverses import Log, Logit
from nntrain.losses import ClassLoss, Loss
from nntrain.network.links import BUILT_IN_LINKS, Link
from nntrain.network.planning import plan_stack


@dataclass(frozen=True)
class Head:
    """A stack as it was written, and the loss that it is trained with."""

    stack: Stack
    loss: Loss
    link: Link | None = None
    """How the end of the stack turns logits into probabilities, if it does."""

    @property
    def loss_takes_logits(self) -> bool:
        return isinstance(self.loss, ClassLoss) or self.loss.takes == "classes"

    @property
    def trained(self) -> Stack:
        """The layers that run. A loss that takes logits applies the link itself, so a built-in one
        is left out. Any other link does run, and is then undone.
        """
        if not self.loss_takes_logits:
            return self.stack
        if type(self.stack[-1]) in BUILT_IN_LINKS:
            return self.stack[:-1]
        if self.link == "softmax":
            return (*self.stack, Log())
        if self.link == "sigmoid":
            return (*self.stack, Logit())
        return self.stack

    def plugin_names(self, shape: Shape) -> tuple[str, ...]:
        layers = (part.layer for _, part, _ in plan_stack(self.stack, shape).walk())
        own = {choice.type_name() for choice in (*layers, self.loss) if not choice.is_built_in()}
        return tuple(sorted(own))
