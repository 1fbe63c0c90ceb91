"""What a twin is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.engine.team import Team
from nntrain.layers.base import Own, Part


@dataclass
class TeamOwn(Own):
    team: Team


@dataclass(frozen=True)
class Space:
    """The working arrays that a pass needs. Each becomes `own.NAME`."""

    scratch: Mapping[str, Shape] = field(default_factory=dict)
    """For each sample."""
    workspace: Mapping[str, Shape] = field(default_factory=dict)
    """For the whole batch."""
    per_thread: Mapping[str, Shape] = field(default_factory=dict)
    """For each thread. Each `own.NAME[thread]` is contiguous, but the threads' arrays lie apart."""


class Twin(ABC):
    """Computes what a layer does, or a few neighbouring layers, by a faster method.

    It works on the first layer's parameters, state and facts, and has no options, shape rules or
    export of its own. Its passes go on a tape, so they read and write arrays only through kernels,
    and make the same calls whenever they get the same arguments.
    """

    space = Space()
    products = 0
    """Multiply-adds for one sample, from which the builder judges whether threads will pay."""

    def __init__(self, *parts: Part) -> None:
        self.layer: Any = parts[0].layer
        self.input_shape, self.output_shape = parts[0].input_shape, parts[-1].plan.shape
        self.prepare(*parts)

    def prepare(self, *parts: Part) -> None:  # noqa: B027
        """Work out `space`, and whatever else follows from the layers. Allocate nothing large."""

    def same_draws(self, rng: np.random.Generator) -> Any:
        """The `own.rng` with which the layer draws the random numbers that this twin would."""
        return rng

    @abstractmethod
    def forward(self, x: Array, y: Array, own: TeamOwn) -> None: ...

    @abstractmethod
    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None: ...


def lengths_of(own: Own) -> Array:
    """`own.lengths` for a kernel, which takes an empty array to mean that there is no padding."""
    return np.empty(0, np.int64) if own.lengths is None else own.lengths
