"""The working memory of a network: allocated once, then viewed at any batch size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import partial
from types import SimpleNamespace

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.types import Array, Shape
from nntrain.engine.kernels import CACHE_LINE, aligned
from nntrain.engine.tape import Repeated
from nntrain.engine.team import PRODUCTS_PER_VALUE, PRODUCTS_WORTH_SHARING, NumPyTeam, Team
from nntrain.engine.twins import SequenceTwin, TeamOwn
from nntrain.layers.base import Passes, Sublayer
from nntrain.network.arena import Arena
from nntrain.network.padding import Lengths, MaskedPasses, PaddedPasses, Side
from nntrain.network.passes import CheckedPasses, WrittenPasses
from nntrain.network.substitution import Node

_BATCHES_KEPT = 16
_LINE, _PAGE, _MOST_UNUSED = CACHE_LINE // 4, 1024, 1 << 19  # In float32 values.


@dataclass
class Batch:
    """A network bound to buffers for one number of rows. Fill `x`, and later `dy`, in place."""

    passes: Passes
    own: TeamOwn
    x: Array
    y: Array
    dy: Array
    dx: Array
    has_twin: bool

    def __post_init__(self) -> None:
        taped = self.has_twin
        forward = partial(self.passes.forward, self.x, self.y, self.own)
        backward = partial(self.passes.backward, self.x, self.y, self.dy, self.dx, self.own)
        self.forward = Repeated(forward) if taped else forward
        self.backward = Repeated(backward) if taped else backward

    def outputs(self) -> list[Array]:
        """Where each layer of the stack wrote its output. In a twin, the last writes to y."""
        outputs = [part.y for part in self.own.parts]
        return [*outputs[:-1], self.y] if self.has_twin else outputs

    def sublayers(self) -> Iterator[Sublayer]:
        """Every layer that runs, at any depth."""
        pending = list(self.own.parts)
        while pending:
            yield (sublayer := pending.pop())
            pending += sublayer.own.parts


class Buffers:
    """Room for up to `capacity` rows."""

    def __init__(
        self,
        root: Node,
        arena: Arena,
        rng: np.random.Generator,
        threads: int,
        capacity: int,
        fast: bool,
        padding: float | None = None,
        shared: dict[str, Array] | None = None,
    ) -> None:
        """With `shared`, layers overwrite what only a backward pass would read again. It holds
        memory that other buffers may use too, between one pass and the next.
        """
        self.root, self.arena, self.rng, self.threads = root, arena, rng, threads
        self.capacity, self.fast, self.shared = capacity, fast, shared is not None
        self._row_work = sum(node.work for _, node in root.walk() if not node.children)
        self._batches: dict[tuple[int, bool, bool], Batch] = {}
        memory = {} if shared is None else shared
        for key, size in buffer_sizes(root, capacity, threads, self.shared).items():
            if key not in memory or len(memory[key]) < size:
                memory[key] = aligned((size,), arena.values.dtype)
        self.arrays = dict(memory)
        self.padded = None if padding is None else Lengths(root.first, padding)
        if self.padded is not None:
            self.lengths = np.ones((len(self.padded.tables), capacity), np.int64)
            self.arrays |= {f"real {key}": np.zeros_like(memory[key]) for key in ("x", "dy")}

    def batch(self, rows: int, training: bool, needs_dx: bool = False) -> Batch:
        if (key := (rows, training, needs_dx)) not in self._batches:
            if len(self._batches) >= _BATCHES_KEPT:
                self._batches.clear()
            self._batches[key] = self._bind(*key)
        return self._batches[key]

    def threads_for(self, rows: int) -> int:
        work = rows * self._row_work + PRODUCTS_PER_VALUE * self.arena.trained
        return self.threads if work >= PRODUCTS_WORTH_SHARING else 1

    def _bind(self, rows: int, training: bool, needs_dx: bool) -> Batch:
        inputs, outputs = (rows, *self.root.first.input_shape), (rows, *self.root.output_shape)
        x, y, dy, dx = map(
            self._view, ("x", "y", "dy", "dx"), (inputs, outputs, outputs, inputs), strict=True
        )
        own = self._own("", self.root, rows, training, needs_dx)
        passes = self._passes("", self.root, y, own)
        if self.padded is not None:
            assert isinstance(passes, MaskedPasses)
            real = self._view("real x", inputs), self._view("real dy", outputs)
            passes = PaddedPasses(passes, self.padded, self.lengths, *real)
        return Batch(passes, own, x, y, dy, dx, self.root.twin is not None)

    def _passes(self, name: str, node: Node, y: Array, own: TeamOwn) -> Passes:
        layer = node.first.layer
        passes = WrittenPasses(layer) if node.twin is None else CheckedPasses(node.twin, y)
        if self.padded is None or name not in (places := self.padded.places):
            return passes
        last = name.removesuffix(node.first.name) + node.parts[-1].name if name else name
        given, result = (
            None if row is None else Side(self.padded.tables[row], self.lengths[row, : len(y)])
            for row in (places[name][0], places.get(last, (None, None))[1])
        )
        assert given is not None
        if getattr(layer, "axes", 1) == 1:  # A 2-D window takes the sequence for an image.
            own.lengths = given.lengths
        return MaskedPasses(passes, given, result)

    def _own(self, name: str, node: Node, rows: int, training: bool, needs_dx: bool) -> TeamOwn:
        training = training and not node.first.layer.frozen
        team = Team(self.threads_for(rows), rows * node.work) if self.fast else NumPyTeam()
        own = TeamOwn(training, needs_dx, node.output_shape, self.rng, SimpleNamespace(), [], team)
        self._attach_arrays(own, name, node, rows)
        if not node.first.layer.is_built_in():
            needs_dx = True  # A user's block may need its layers' dx for parameters of its own.
        for child, y_key, dx_key in _with_keys(name, node, self.shared):
            inner = child.name_in(name)
            y = self._view(y_key, (rows, *child.output_shape))
            dx = self._view(dx_key, (rows, *child.first.input_shape))
            inner_own = self._own(inner, child, rows, training, needs_dx)
            passes = self._passes(inner, child, y, inner_own)
            own.parts.append(Sublayer(child.first.layer, passes, inner_own, y, dx))
            needs_dx = needs_dx or child.first.learns()
        return own

    def _attach_arrays(self, own: TeamOwn, name: str, node: Node, rows: int) -> None:
        plan = node.first.plan
        arrays = {
            key: self._view(_space_key(name, node, key, self.shared), shape)
            for key, shape in _space_shapes(node, rows, self.threads).items()
        }
        for key, shape in node.space.per_thread.items():
            arrays[key] = arrays[key][:, : math.prod(shape)].reshape(self.threads, *shape)
        for key in (*plan.params, *plan.state):
            entry = self.arena.entries[f"{name}.{key}"]
            arrays[key] = entry.view(self.arena.values)
            setattr(own.grad, key, entry.view(self.arena.gradients))
        values = {**arrays, **plan.facts}
        if taken := values.keys() & {field.name for field in fields(own)}:
            layer = node.first.layer.type_name()
            raise InputError(f"{layer} plans own.{min(taken)}, which is taken. Rename it.")
        vars(own).update(values)

    def _view(self, key: str, shape: Shape) -> Array:
        return self.arrays[key][: math.prod(shape)].reshape(shape)


def buffer_sizes(root: Node, rows: int, threads: int, shared: bool = False) -> dict[str, int]:
    inputs, outputs = rows * math.prod(root.first.input_shape), rows * math.prod(root.output_shape)
    sizes = {"x": inputs, "dx": inputs, "y": outputs, "dy": outputs}

    def need(key: str, size: int) -> None:
        sizes[key] = max(sizes.get(key, 0), size)

    for name, node in root.walk():
        for key, shape in _space_shapes(node, rows, threads).items():
            need(_space_key(name, node, key, shared), math.prod(shape))
        for child, y_key, dx_key in _with_keys(name, node, shared):
            need(y_key, rows * math.prod(child.output_shape))
            need(dx_key, rows * math.prod(child.first.input_shape))
    return sizes


def _with_keys(name: str, block: Node, shared: bool) -> Iterator[tuple[Node, str, str]]:
    """Each inner layer, with the buffers for its y and its dx.

    In a sequence, a gradient is dead once the layer before has read it, so two buffers can take
    turns. With no backward pass so can the outputs, and blocks at one depth can share them.
    """
    for index, child in enumerate(block.children):
        turn = index % 2 if isinstance(block.twin, SequenceTwin) else index
        if shared:
            yield child, f"y{turn} at depth {_depth(name)}", "dx"
        else:
            yield child, f"{child.name_in(name)} y", f"{name} dx{turn}"


def _space_key(name: str, node: Node, key: str, shared: bool) -> str:
    if shared and key in node.space.scratch:
        return f"{key} at depth {_depth(name)}/"
    return f"{name}/{key}"


def _depth(name: str) -> int:
    return len(name.split(".")) if name else 0


def _space_shapes(node: Node, rows: int, threads: int) -> dict[str, Shape]:
    space = node.space
    return {
        **{key: (rows, *shape) for key, shape in space.scratch.items()},
        **{key: (threads, _spaced(shape)) for key, shape in space.per_thread.items()},
        **space.workspace,
    }


def _spaced(shape: Shape) -> int:
    """The size of a thread's space, with unused space after it. A core reads ahead, and without
    that it would keep taking cache lines that the next thread is writing.
    """
    size = math.ceil(math.prod(shape) / _LINE) * _LINE
    return size + min(2 * size, _MOST_UNUSED) + _PAGE + _LINE
