"""The working memory of a network: allocated once, then viewed at any batch size."""

import math
from dataclasses import dataclass, fields
from types import SimpleNamespace

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.types import Array, Shape
from nntrain.engine.kernels import CACHE_LINE, aligned
from nntrain.engine.tape import Repeated
from nntrain.engine.team import PRODUCTS_PER_VALUE, PRODUCTS_WORTH_SHARING, Team
from nntrain.layers.base import Layer, Own, Part, Step
from nntrain.network.arena import Arena

_BATCHES_KEPT = 16
_LINE, _PAGE, _LARGEST_GAP = CACHE_LINE // 4, 1024, 1 << 19  # In float32 values.


@dataclass
class Batch:
    """A network bound to buffers for one number of rows. Fill `x`, and later `dy`, in place."""

    layer: Layer
    own: Own
    x: Array
    y: Array
    dy: Array
    dx: Array

    def __post_init__(self) -> None:
        self.forward = Repeated(self.layer.forward, self.x, self.y, self.own)
        self.backward = Repeated(self.layer.backward, self.x, self.y, self.dy, self.dx, self.own)


class Buffers:
    """Room for up to `capacity` rows."""

    def __init__(
        self, root: Part, arena: Arena, rng: "np.random.Generator", threads: int, capacity: int
    ) -> None:
        self.root, self.arena, self.rng, self.threads = root, arena, rng, threads
        self.capacity = capacity
        self._row_work = sum(_work(part) for _, part, _ in root.walk() if not part.plan.parts)
        self._batches: dict[tuple[int, bool, bool], Batch] = {}
        self.arrays = {
            key: aligned((size,), arena.values.dtype)
            for key, size in buffer_sizes(root, capacity, threads).items()
        }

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
        inputs, outputs = (rows, *self.root.input_shape), (rows, *self.root.plan.shape)
        ends = map(self._view, ("x", "y", "dy", "dx"), (inputs, outputs, outputs, inputs))
        return Batch(self.root.layer, self._own("", self.root, rows, training, needs_dx), *ends)

    def _own(self, name: str, part: Part, rows: int, training: bool, needs_dx: bool) -> Own:
        training = training and not part.layer.frozen
        team = Team(self.threads_for(rows), rows * _work(part))
        own = Own(training, needs_dx, part.plan.shape, self.rng, team, SimpleNamespace(), [])
        arrays = {
            key: self._view(f"{name}/{key}", shape)
            for key, shape in _scratch_shapes(part, rows, self.threads).items()
        }
        for key, shape in part.plan.per_thread.items():
            arrays[key] = arrays[key][:, : math.prod(shape)].reshape(self.threads, *shape)
        for key in (*part.plan.params, *part.plan.state):
            entry = self.arena.entries[f"{name}.{key}"]
            arrays[key] = entry.view(self.arena.values)
            setattr(own.grad, key, entry.view(self.arena.gradients))
        if taken := arrays.keys() & {field.name for field in fields(Own)}:
            raise InputError(f"{part.layer.type_name()} must rename its array {min(taken)}.")
        for key, value in {**arrays, **part.plan.facts}.items():
            setattr(own, key, value)
        for index, inner in enumerate(part.plan.parts):
            inner_name = f"{name}.{inner.name}".lstrip(".")
            own.parts.append(
                Step(
                    inner.layer,
                    self._own(inner_name, inner, rows, training, needs_dx),
                    self._view(f"{inner_name} y", (rows, *inner.plan.shape)),
                    self._view(f"{name} dx{index % 2}", (rows, *inner.input_shape)),
                )
            )
            needs_dx = needs_dx or _learns(inner)
        return own

    def _view(self, key: str, shape: Shape) -> Array:
        return self.arrays[key][: math.prod(shape)].reshape(shape)


def buffer_sizes(root: Part, rows: int, threads: int) -> dict[str, int]:
    inputs, outputs = rows * math.prod(root.input_shape), rows * math.prod(root.plan.shape)
    sizes = {"x": inputs, "dx": inputs, "y": outputs, "dy": outputs}
    for name, part, _ in root.walk():
        sizes[f"{name} y"] = rows * math.prod(part.plan.shape)
        for key, shape in _scratch_shapes(part, rows, threads).items():
            sizes[f"{name}/{key}"] = math.prod(shape)
        # A gradient is dead once the layer before has read it, so two buffers take turns.
        for index, inner in enumerate(part.plan.parts):
            key = f"{name} dx{index % 2}"
            sizes[key] = max(sizes.get(key, 0), rows * math.prod(inner.input_shape))
    return sizes


def _scratch_shapes(part: Part, rows: int, threads: int) -> dict[str, Shape]:
    return {
        **{key: (rows, *shape) for key, shape in part.plan.scratch.items()},
        **{key: (threads, _spaced(shape)) for key, shape in part.plan.per_thread.items()},
        **part.plan.workspace,
    }


def _spaced(shape: Shape) -> int:
    """The size of a thread's space, with a gap after it that is never touched. A core reads several
    strides ahead, and would keep taking lines that the next thread is writing.
    """
    size = math.ceil(math.prod(shape) / _LINE) * _LINE
    return size + min(2 * size, _LARGEST_GAP) + _PAGE + _LINE


def _work(part: Part) -> int:
    """For one sample, in multiply-adds."""
    return max(part.plan.products, PRODUCTS_PER_VALUE * math.prod(part.input_shape))


def _learns(block: Part) -> bool:
    return any(part.plan.params and not frozen for _, part, frozen in block.walk())
