"""What a way of computing a convolution offers the twin."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from nntrain.core.types import Array, Shape
from nntrain.engine.primitives import copy
from nntrain.engine.twins.base import TeamOwn
from nntrain.layers.window import Window

BLOCK_VALUES = 1 << 17


@dataclass(frozen=True)
class Method(ABC):
    """Works on blocks of images small enough to stay in the cache, so its scratch is fixed.

    x is (images, height, width, channels), and z is the output before the bias.
    """

    window: Window
    filters: int
    groups: int

    @cached_property
    def block(self) -> int:
        """How many images to take at once."""
        values = sum(map(math.prod, self.scratch(1).values())) + math.prod(self.outputs)
        return max(1, min(512, BLOCK_VALUES // values))

    @property
    def outputs(self) -> Shape:
        return (*self.window.outputs, self.filters)

    @property
    def gradient_shape(self) -> Shape:
        """The form in which `backward` gives the weights' gradient."""
        taps = self.window.rows.size * self.window.columns.size
        return taps * self.window.channels // self.groups, self.filters

    @abstractmethod
    def scratch(self, images: int) -> dict[str, Shape]:
        """What each thread needs."""

    def workspace(self) -> dict[str, Shape]:
        return {}

    def prepare(self, own: TeamOwn, backward: bool) -> None:  # noqa: B027
        """Called once for each pass, before the blocks."""

    @abstractmethod
    def forward(self, x: Array, z: Array, own: TeamOwn, thread: int) -> None: ...

    @abstractmethod
    def backward(
        self, x: Array, dz: Array, dx: Array, gradient: Array, own: TeamOwn, thread: int
    ) -> None:
        """Add this block's part to `gradient`, and write its `dx` if that is needed."""

    def finish(self, gradient: Array, own: TeamOwn) -> None:
        """Turn the sum of the blocks' gradients into `own.grad.weight`."""
        copy(gradient, own.grad.weight.ravel())


def blocks(share: slice, size: int) -> Iterator[slice]:
    return (slice(at, min(at + size, share.stop)) for at in range(share.start, share.stop, size))
