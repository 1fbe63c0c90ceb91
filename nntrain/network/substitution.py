"""Deciding what runs for each layer: a twin from the engine, or the layer as it is written."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nntrain.core.options import Choice
from nntrain.core.types import Shape
from nntrain.engine.formulas import UntraceableError
from nntrain.engine.team import PRODUCTS_PER_VALUE
from nntrain.engine.twins import TWINS, ActivationTwin, Pattern, SequenceTwin, Space, Twin
from nntrain.layers import Activation, Plan
from nntrain.layers.base import Part

Trust = Callable[[Pattern], bool]
"""Says whether the twin of these built-in layers still computes what they do."""

NUMPY_IN_USE = "the NumPy engine is in use"
NO_TWIN = "it has no twin, so its own code runs"
PATCHED = "the program has replaced one of its methods"
OUT_OF_DATE = "its twin no longer agrees with it"

_METHODS = ("forward", "backward", "measure", "value", "derivative")
_PACKAGE = str(Path(__file__).parent.parent)


@dataclass(frozen=True)
class Node:
    """What runs for one layer, or for a few neighbours that are fused.

    It keeps the first layer's name, so saved weights do not depend on what is fused.
    """

    parts: tuple[Part, ...]
    children: tuple["Node", ...]
    twin: Twin | None = None
    why_slow: str = ""
    """Why there is no twin."""

    @property
    def first(self) -> Part:
        return self.parts[0]

    @property
    def output_shape(self) -> Shape:
        return self.parts[-1].plan.shape

    @property
    def space(self) -> Space:
        if self.twin is not None:
            return self.twin.space
        return Space(self.first.plan.scratch, self.first.plan.workspace)

    @property
    def products(self) -> int:
        return 0 if self.twin is None else self.twin.products

    @property
    def work(self) -> int:
        """The cost of one sample, in multiply-adds."""
        return max(self.products, PRODUCTS_PER_VALUE * math.prod(self.first.input_shape))

    def walk(self, name: str = "") -> Iterator[tuple[str, "Node"]]:
        yield name, self
        for child in self.children:
            yield from child.walk(child.name_in(name))

    def name_in(self, block: str) -> str:
        return f"{block}.{self.first.name}".lstrip(".")


def as_written(part: Part) -> Node:
    children = tuple(map(as_written, part.plan.parts))
    return Node((part,), children, None, NUMPY_IN_USE)


def with_twins(part: Part, trust: Trust = lambda _: True) -> Node:
    twin, why_slow = _twin_of(part, trust)
    children: list[Node] = []
    inner, position = part.plan.parts, 0
    while position < len(inner):
        fused = _fused(inner[position:], trust) if isinstance(twin, SequenceTwin) else None
        children.append(fused or with_twins(inner[position], trust))
        position += len(children[-1].parts)
    return Node((part,), tuple(children), twin, why_slow)


def twin_for(parts: Sequence[Part]) -> type[Twin] | None:
    """The kind of twin that there is for exactly these layers, whether or not it is trusted."""
    pattern = tuple(type(part.layer) for part in parts)
    if len(parts) == 1 and _is_plain_activation(parts[0]):
        return ActivationTwin
    return TWINS.get(pattern)


def _fused(parts: Sequence[Part], trust: Trust) -> Node | None:
    """The fused twin that starts at the first of `parts`, if there is one."""
    for pattern, kind in TWINS.items():
        run = tuple(parts[: len(pattern)])
        matches = len(run) > 1 and tuple(type(part.layer) for part in run) == pattern
        if matches and not any(map(is_patched, pattern)) and trust(pattern):
            return Node(run, (), kind(*run))
    return None


def _twin_of(part: Part, trust: Trust) -> tuple[Twin | None, str]:
    """The twin, or the reason why there is none."""
    layer_class = type(part.layer)
    if (kind := twin_for([part])) is None:
        return None, NO_TWIN
    if is_patched(layer_class):
        return None, PATCHED
    try:
        twin = kind(part)
    except UntraceableError as error:
        return None, str(error)
    if layer_class.is_built_in() and not trust((layer_class,)):
        return None, OUT_OF_DATE
    return twin, ""


def _is_plain_activation(part: Part) -> bool:
    """Whether `value` and `derivative` say all that it does."""
    kind = type(part.layer)
    inherits = kind.forward is Activation.forward and kind.backward is Activation.backward
    return inherits and part.plan == Plan(part.input_shape)


def is_patched(kind: type[Choice]) -> bool:
    """Whether a program has assigned to a built-in class's method, as one may in a notebook."""
    built_in = (base for base in kind.__mro__ if issubclass(base, Choice) and base.is_built_in())
    methods = (vars(base).get(name) for base in built_in for name in _METHODS)
    codes = (getattr(method, "__code__", None) for method in methods if method is not None)
    return not all(code and code.co_filename.startswith(_PACKAGE) for code in codes)
