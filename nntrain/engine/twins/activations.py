"""Any activation, compiled from its own `value` and `derivative`."""

from nntrain.core.types import Array, Values
from nntrain.engine import primitives
from nntrain.engine.formulas import Formula
from nntrain.engine.twins.base import Space, TeamOwn, Twin
from nntrain.layers.base import Part


class ActivationTwin(Twin):
    """A costly derivative, such as GELU's, shares most of its work with the value. In training it
    is therefore computed in the forward pass, and kept for backward.
    """

    def prepare(self, *parts: Part) -> None:
        value, derivative = self.layer.value, self.layer.derivative

        def both(x: Values) -> tuple[Values, Values]:
            y = value(x)
            return y, derivative(x, y)

        self.value = Formula(lambda x: [value(x)], ["x"], ["y"])
        self.gradient = Formula(lambda x, y, dy: [dy * derivative(x, y)], ["x", "y", "dy"], ["dx"])
        if self.gradient.is_costly:
            self.value_and_slope = Formula(both, ["x"], ["y", "slope"])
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
