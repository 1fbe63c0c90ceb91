"""Any activation, compiled from its own `value` and `derivative`."""

import functools

from nntrain.core.types import Array, Values
from nntrain.engine import primitives
from nntrain.engine.formulas import Formula
from nntrain.engine.twins.base import Space, TeamOwn, Twin
from nntrain.layers import Activation
from nntrain.layers.base import Part


def _trace(layer: Activation) -> tuple[Formula, Formula, Formula]:
    def both(x: Values) -> tuple[Values, Values]:
        y = layer.value(x)
        return y, layer.derivative(x, y)

    return (
        Formula(lambda x: [layer.value(x)], ["x"], ["y"]),
        Formula(lambda x, y, dy: [dy * layer.derivative(x, y)], ["x", "y", "dy"], ["dx"]),
        Formula(both, ["x"], ["y", "slope"]),
    )


_trace_once = functools.lru_cache(_trace)
"""Only for built-in layers, since a user's class may change between one network and the next."""


class ActivationTwin(Twin):
    """A costly derivative, such as GELU's, shares most of its work with the value. In training it
    is therefore computed in the forward pass, and kept for backward.
    """

    def prepare(self, *parts: Part) -> None:
        trace = _trace_once if self.layer.is_built_in() else _trace
        self.value, self.gradient, self.value_and_slope = trace(self.layer)
        if self.gradient.is_costly:
            self.space = Space(scratch={"slope": self.input_shape})

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        if own.training and self.gradient.is_costly:
            self.value_and_slope(own.team, [x, y, own.slope])
        else:
            self.value(own.team, [x, y])

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        if own.training and self.gradient.is_costly:
            own.team.elementwise(primitives.times, [dy, own.slope, dx])
        else:
            self.gradient(own.team, [x, y, dy, dx])
