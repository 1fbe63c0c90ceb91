"""What a layer is: frozen options, a plan of its arrays, and a forward and a backward pass."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Protocol, cast

import numpy as np
from pydantic import Field

from nntrain.core.blame import blaming, own_modules, raised_at
from nntrain.core.errors import Key, SettingError
from nntrain.core.options import Choice
from nntrain.core.types import Array, Shape

Initializer = Callable[["np.random.Generator", Shape], Array]


class Layer(Choice):
    """A function with a gradient. Its fields are its options, and it owns no arrays.

    The first axis of every array counts samples. Both passes overwrite their results, and leave
    their inputs as they are. To be exported to ONNX, a layer also needs
    `export(self, x, own, onnx)`, which returns the name of its output.
    """

    family = "layer"
    bounds: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    """The range of the output."""
    approximate_gradient: ClassVar[bool] = False
    """Set this where backward is not meant to be the true gradient of forward, as in a
    straight-through estimator. Training then does not check it."""

    frozen: bool = Field(
        default=False,
        description="Keep the parameters as they are, and behave as in inference.",
        exclude_if=lambda frozen: not frozen,
    )

    def plan(self, shape: Shape) -> Plan:
        """Say what the layer gives and needs when each sample has this shape.

        For a shape that it cannot take, raise a ValueError that says what it needs.
        """
        return Plan(shape)

    @abstractmethod
    def forward(self, x: Array, y: Array, own: Own) -> None:
        """Write the output for `x` into `y`."""

    @abstractmethod
    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """Given the loss's gradient `dy` at the output, write `dx` and each `own.grad`."""

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        """The options and input shapes that gradcheck tries: a vector, a sequence and an image."""
        return [({}, (7,)), ({}, (6, 4)), ({}, (4, 6, 3))]

    def layer_count(self) -> int:
        """How many layers this stands for. It is known before any `repeat` is unrolled."""
        stacks = (value for _, value in self if isinstance(value, tuple))
        return sum(item.layer_count() for s in stacks for item in s if isinstance(item, Layer)) or 1

    def output_lengths(self, lengths: Array, plan: Plan, shape: Shape) -> Array | None:
        """For padded sequences of `shape` with these real lengths, give the outputs' real lengths.

        None says that the output is no longer a sequence. By default, it is one if it has as many
        steps as the input.
        """
        return lengths if len(plan.shape) == 2 and plan.shape[0] == shape[0] else None

    def index_limit(self) -> int | None:
        """If the inputs are indices, which have no gradient, return how many there are."""
        return None

    def padding_token(self) -> int | None:
        """If the inputs are indices, return the one that pads the end of a sequence."""
        return None

    def rate_factor(self) -> float:
        """What the learning rate is multiplied by, for it and the layers within it."""
        return 1.0

    def __setattr__(self, name: str, value: Any) -> None:
        # One layer object may serve several places in a stack, and several threads.
        raise AttributeError(
            f"a layer cannot set self.{name}. Keep what backward needs in own.{name}, and declare "
            "an option as a field of the class, such as `slope: float = 0.1`"
        )


Stack = tuple[Annotated[Layer, Layer.field()], ...]
"""A list of layers, in order."""


@dataclass(frozen=True)
class Param:
    """An array that is saved with the model."""

    shape: Shape
    init: Initializer | float = 0.0
    decay: bool = False
    """Whether weight decay applies. It suits weights, but not biases or scales."""
    is_table: bool = False
    """Whether its rows are looked up, as in an embedding, and not multiplied with."""


@dataclass(frozen=True)
class Plan:
    """What a layer gives and needs for one sample's shape. Making a plan allocates nothing."""

    shape: Shape
    """One sample's output shape."""
    params: Mapping[str, Param] = field(default_factory=dict)
    """Trained arrays. Each is `own.NAME`, and its gradient is `own.grad.NAME`."""
    state: Mapping[str, Param] = field(default_factory=dict)
    """Arrays that are saved but not trained. Only the layer itself changes them."""
    scratch: Mapping[str, Shape] = field(default_factory=dict)
    """Working arrays with a row for each sample. Backward can read what forward wrote there."""
    workspace: Mapping[str, Shape] = field(default_factory=dict)
    """Working arrays with no axis for the samples."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """Any other values that follow from the shape."""
    parts: tuple[Part, ...] = ()
    """The layers inside a block."""

    def __post_init__(self) -> None:
        if not isinstance(self.shape, tuple | list) or min(self.shape, default=1) < 1:
            raise TypeError(f"a Plan needs one sample's shape, such as (8,), not {self.shape}")
        object.__setattr__(self, "shape", tuple(self.shape))
        for name, param in {**self.params, **self.state}.items():
            if not isinstance(param, Param):
                raise TypeError(f"{name} must be a Param, such as Param((8,), 0.0)")
        saved = {name: param.shape for name, param in {**self.params, **self.state}.items()}
        for name, shape in {**saved, **self.scratch, **self.workspace}.items():
            if not isinstance(shape, tuple | list):
                raise TypeError(f"{name} needs a shape, such as (8,), not {shape}")


@dataclass(frozen=True)
class Part:
    """A layer at its place in a stack, with its plan for the shape that reaches it."""

    name: str
    layer: Layer
    input_shape: Shape
    plan: Plan
    key: Key = ()
    """Where the layer was written among its block's options."""

    @staticmethod
    def of(name: str, layer: Layer, shape: Shape, key: Key = ()) -> Part:
        with blaming(layer, "plan"):
            try:
                plan = layer.plan(shape)
            except ValueError as error:
                refusal = error
            else:
                if not isinstance(plan, Plan):
                    raise TypeError(f"it must return a Plan, but returns {plan!r}")
                return Part(name, layer, shape, plan, key)
        if isinstance(refusal, SettingError):
            raise refusal.under(*key) from None
        message = f"{layer.type_name()} {refusal}"
        if found := raised_at(refusal, own_modules(type(layer)).__contains__):
            message += f" ({found[0]})"
        raise SettingError(message, key) from refusal

    def walk(self, name: str = "", frozen: bool = False) -> Iterator[tuple[str, Part, bool]]:
        """Yield this part and all within it, each with its full name and whether it is frozen."""
        frozen = frozen or self.layer.frozen
        yield name, self, frozen
        for part in self.plan.parts:
            yield from part.walk(f"{name}.{part.name}".lstrip("."), frozen)

    def parameter_count(self) -> int:
        params = (param for _, part, _ in self.walk() for param in part.plan.params.values())
        return sum(math.prod(param.shape) for param in params)

    def learns(self) -> bool:
        """Whether training changes any parameter in it."""
        return any(part.plan.params and not frozen for _, part, frozen in self.walk())


@dataclass
class Own:
    """What the builder hands to a layer's passes: each array that its plan names, and these."""

    training: bool
    needs_dx: bool
    """False where nothing will read `dx`. A layer may then skip it, but need not."""
    output_shape: Shape
    rng: np.random.Generator
    grad: SimpleNamespace
    parts: list[Sublayer]
    lengths = cast("Array | None", None)
    """For padded sequences, each sample's number of real steps. The builder keeps x, y and dy at 0
    in the padding, so only a layer that combines steps needs this."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...


class Passes(Protocol):
    def forward(self, x: Array, y: Array, own: Any) -> None: ...
    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Any) -> None: ...


@dataclass
class Sublayer:
    """A layer inside a block, ready to run, with room for its output and its input's gradient."""

    layer: Layer
    passes: Passes
    """What the builder chose to run: the layer's own passes, or faster ones that do the same."""
    own: Own
    y: Array
    dx: Array

    def forward(self, x: Array) -> Array:
        self.passes.forward(x, self.y, self.own)
        return self.y

    def backward(self, x: Array, dy: Array) -> Array:
        self.passes.backward(x, self.y, dy, self.dx, self.own)
        return self.dx


class Graph(Protocol):
    """An ONNX graph being built: `onnx.Add(x, array)` adds a node, and gives its output's name."""

    def __getattr__(self, operator: str) -> Callable[..., str]: ...

    def layer(self, sublayer: Sublayer, x: str) -> str:
        """Add a layer that is inside a block."""

    def lengths(self, own: Own) -> str | None:
        """`own.lengths` as int64, or None if there is no padding."""
