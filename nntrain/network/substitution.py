"""Deciding what runs for each layer: a twin from the engine, or the layer as it is written."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from nntrain.core.notices import notices
from nntrain.core.options import Choice
from nntrain.core.types import Engine, Shape
from nntrain.engine.edits import is_edited
from nntrain.engine.formulas import UntraceableError
from nntrain.engine.team import PRODUCTS_PER_VALUE
from nntrain.engine.twins import CACHED_TWINS, TWINS, ActivationTwin, SequenceTwin, Space, Twin
from nntrain.layers import Activation, Plan
from nntrain.layers.base import Part

NUMPY_IN_USE = "the NumPy engine is in use"
EDITED = "its built-in code has been changed"


@dataclass(frozen=True)
class Node:
    """What runs for one layer, or for a few neighbours that are fused.

    It keeps the first layer's name, so saved weights do not depend on what is fused.
    """

    parts: tuple[Part, ...]
    children: tuple[Node, ...]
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

    def walk(self, name: str = "") -> Iterator[tuple[str, Node]]:
        yield name, self
        for child in self.children:
            yield from child.walk(child.name_in(name))

    def name_in(self, block: str) -> str:
        return f"{block}.{self.first.name}".lstrip(".")


def substitute(part: Part, engine: Engine) -> Node:
    return with_twins(part) if engine == "fast" else as_written(part)


def as_written(part: Part) -> Node:
    children = tuple(map(as_written, part.plan.parts))
    return Node((part,), children, None, NUMPY_IN_USE)


def with_twins(part: Part) -> Node:
    kind = twin_for([part])
    twin, why_slow = chosen_twin(part.layer, lambda: kind(part) if kind else None)
    children: list[Node] = []
    inner, position = part.plan.parts, 0
    while position < len(inner):
        fused = _fused(inner[position:]) if isinstance(twin, SequenceTwin) else None
        children.append(fused or with_twins(inner[position]))
        position += len(children[-1].parts)
    return Node((part,), tuple(children), twin, why_slow)


def chosen_twin[T](choice: Choice, make: Callable[[], T | None]) -> tuple[T | None, str]:
    """The twin that `make` gives for a layer, loss or optimizer, or the reason for having none."""
    if is_edited(type(choice)):
        return None, EDITED
    try:
        twin = make()
    except UntraceableError as error:
        return None, str(error)
    return twin, "it has no twin, so its own code runs" if twin is None else ""


@functools.cache
def note_edit(name: str) -> None:
    notices.warning(f"The code of {name} has been changed, so it runs as it is written, in NumPy.")


def twin_for(parts: Sequence[Part]) -> type[Twin] | None:
    """The kind of twin that there is for exactly these layers."""
    pattern = tuple(type(part.layer) for part in parts)
    if len(parts) == 1 and _is_plain_activation(parts[0]):
        return ActivationTwin
    return TWINS.get(pattern) or CACHED_TWINS.get(pattern)


def _fused(parts: Sequence[Part]) -> Node | None:
    """The fused twin that starts at the first of `parts`, if there is one."""
    for pattern, kind in TWINS.items():
        run = tuple(parts[: len(pattern)])
        matches = len(run) > 1 and tuple(type(part.layer) for part in run) == pattern
        if matches and not any(map(is_edited, pattern)):
            return Node(run, (), kind(*run))
    return None


def _is_plain_activation(part: Part) -> bool:
    """Whether `value` and `derivative` say all that it does."""
    kind = type(part.layer)
    inherits = kind.forward is Activation.forward and kind.backward is Activation.backward
    return inherits and part.plan == Plan(part.input_shape)
