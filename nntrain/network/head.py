"""A stack together with its loss, which may take over the stack's last softmax or sigmoid."""

from dataclasses import dataclass

import numpy as np

from nntrain.core.types import Array, Engine, Shape
from nntrain.engine.edits import is_edited
from nntrain.layers import Flatten, Reshape, Sigmoid
from nntrain.layers.base import Stack
from nntrain.layers.embedding import TokenError
from nntrain.layers.inverses import Log, Logit
from nntrain.losses import ClassLoss, Joint, LogLinkLoss, Loss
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
    def loss_gets_probabilities(self) -> bool:
        return self.link in ("softmax", "sigmoid") and not self.loss_takes_logits

    @property
    def log_links(self) -> list[bool]:
        """For each target, whether its outputs are logarithms."""
        losses = (
            [own.loss for own in self.loss.parts] if isinstance(self.loss, Joint) else [self.loss]
        )
        return [isinstance(own, LogLinkLoss) for own in losses]

    @property
    def bounding_layer(self) -> int:
        """The position of the last layer that changes values, and so decides their range."""
        moves_only = (isinstance(layer, Flatten | Reshape) for layer in self.stack)
        return max((index for index, moves in enumerate(moves_only) if not moves), default=0)

    def trained(self, engine: Engine) -> Stack:
        """The layers that run. A loss that takes logits applies the link itself, so the stack's
        link is either left out, or run and then undone.
        """
        if not self.loss_takes_logits:
            return self.stack
        last = type(self.stack[-1])
        # A float32 sigmoid rounds to 1 from a logit of 17, which could not be undone.
        if last in BUILT_IN_LINKS and (engine == "fast" or last is Sigmoid) and not is_edited(last):
            return self.stack[:-1]
        if self.link == "softmax":
            return (*self.stack, Log())
        if self.link == "sigmoid":
            return (*self.stack, Logit())
        return self.stack

    def require_tokens(self, x: Array) -> None:
        """An encoder turns a missing value into 0, which an embedding would take for a token."""
        if (limit := self.stack[0].index_limit()) and np.isnan(x.min(initial=0)):
            raise TokenError(np.nan, limit)

    def plugin_names(self, shape: Shape) -> tuple[str, ...]:
        layers = (part.layer for _, part, _ in plan_stack(self.stack, shape).walk())
        own = {choice.type_name() for choice in (*layers, self.loss) if not choice.is_built_in()}
        return tuple(sorted(own))
