"""What a layer is: frozen options, a plan of its arrays, and a forward and a backward pass."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Protocol

import numpy as np
from pydantic import Field

from nntrain.core.errors import Key, SettingError
from nntrain.core.options import Choice
from nntrain.core.types import Array, Shape
from nntrain.engine.team import Team

Initializer = Callable[["np.random.Generator", Shape], Array]


@dataclass(frozen=True)
class Param:
    """An array that is saved with the model."""

    shape: Shape
    init: Initializer | float = 0.0
    decay: bool = False
    """Whether weight decay applies. It suits weights, but not biases or scales."""


@dataclass(frozen=True)
class Plan:
    """What a layer gives and needs for one sample's shape. Making a plan allocates nothing."""

    shape: Shape
    """One sample's output shape."""
    params: Mapping[str, Param] = field(default_factory=dict)
    """Trained: `own.NAME`, with its gradient in `own.grad.NAME`."""
    state: Mapping[str, Param] = field(default_factory=dict)
    """Saved but not trained, such as running statistics."""
    scratch: Mapping[str, Shape] = field(default_factory=dict)
    """Space for each sample. What forward leaves there, backward can read."""
    workspace: Mapping[str, Shape] = field(default_factory=dict)
    """Space that does not grow with the batch."""
    per_thread: Mapping[str, Shape] = field(default_factory=dict)
    """Space for each thread of `own.team`. Each `own.NAME[thread]` is contiguous, but they lie
    apart, so reshaping the whole would copy it."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else the passes need that follows from the shape, worked out once."""
    parts: tuple["Part", ...] = ()
    """The layers inside a block."""
    products: int = 0
    """Multiply-adds for one sample, from which the builder judges whether threads will pay."""


@dataclass(frozen=True)
class Part:
    """A layer in its place, planned for the shape that reaches it."""

    name: str
    layer: "Layer"
    input_shape: Shape
    plan: Plan
    key: Key = ()
    """Where in its block's options it was written."""

    @staticmethod
    def of(name: str, layer: "Layer", shape: Shape, key: Key = ()) -> "Part":
        try:
            return Part(name, layer, shape, layer.plan(shape), key)
        except SettingError as error:
            raise error.under(*key) from None
        except ValueError as error:
            raise SettingError(f"{layer.type_name()} {error}", key) from error

    def walk(self, name: str = "", frozen: bool = False) -> Iterator[tuple[str, "Part", bool]]:
        """This part and all within it: each with its full name, and whether it is frozen."""
        frozen = frozen or self.layer.frozen
        yield name, self, frozen
        for part in self.plan.parts:
            yield from part.walk(f"{name}.{part.name}".lstrip("."), frozen)

    def parameter_count(self) -> int:
        params = (param for _, part, _ in self.walk() for param in part.plan.params.values())
        return sum(math.prod(param.shape) for param in params)


@dataclass
class Own:
    """What the builder hands a layer: each array that its plan names, and these."""

    training: bool
    needs_dx: bool
    """False where nothing will read `dx`. A layer may then skip it, but need not."""
    output_shape: Shape
    rng: "np.random.Generator"
    team: Team
    grad: SimpleNamespace
    parts: list["Step"]

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...


class Step(NamedTuple):
    """A layer inside a block, with its arrays and room for its output and input gradient."""

    layer: "Layer"
    own: Own
    y: Array
    dx: Array


class Graph(Protocol):
    """An ONNX graph being built: `onnx.Add(x, array)` adds a node, and gives its output's name."""

    def __getattr__(self, operator: str) -> Callable[..., str]: ...

    def layer(self, step: Step, x: str) -> str:
        """Add a layer inside a block."""


class Layer(Choice):
    """A function with a gradient. Its fields are its options, and it owns no arrays.

    To reach ONNX, it also needs `export(self, x, own, onnx)`, which gives the name of its output.
    Samples are rows. Both passes overwrite their results, and leave their inputs as they are.
    """

    family = "layer"
    bounds: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    """The range of the output."""

    frozen: bool = Field(
        default=False,
        description="Keep the parameters as they are, and behave as in inference.",
        exclude_if=lambda frozen: not frozen,
    )

    def plan(self, shape: Shape) -> Plan:
        """Raise ValueError, saying what is needed, for a shape that the layer cannot take."""
        return Plan(shape)

    @abstractmethod
    def forward(self, x: Array, y: Array, own: Own) -> None:
        """Write the output for `x` into `y`."""

    @abstractmethod
    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """Given the loss's gradient `dy` at the output, write `dx` and each `own.grad`."""

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        """The options and input shapes that gradcheck tries. Those that `plan` refuses are left."""
        return [({}, (7,)), ({}, (5, 4, 3))]

    def layer_count(self) -> int:
        """How many layers this stands for, known before any `repeat` is unrolled."""
        stacks = (value for _, value in self if isinstance(value, tuple))
        return sum(item.layer_count() for s in stacks for item in s if isinstance(item, Layer)) or 1

    def index_limit(self) -> int | None:
        """For a layer whose inputs are indices, which have no gradient: how many there are."""
        return None


Stack = tuple[Annotated[Layer, Layer.field()], ...]
