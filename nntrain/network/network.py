"""A stack of layers with its weights and buffers."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from nntrain.core.errors import InputError
from nntrain.core.machine import ProcessLock, thread_count
from nntrain.core.types import Array, Engine, Shape
from nntrain.core.wording import spell_shape
from nntrain.engine.selftest import usable_engine
from nntrain.engine.team import PRODUCTS_WORTH_WAKING, Team
from nntrain.engine.threads import single_threaded_blas
from nntrain.layers import Layer
from nntrain.network import planning
from nntrain.network.arena import Arena
from nntrain.network.buffers import Batch, Buffers
from nntrain.network.substitution import EDITED, note_edit, substitute

_BLOCKS, _FEWEST_ROWS = 8, 32


class Network:
    """Runs any stack of layers, or a single layer, forwards and backwards. Samples are rows.

    With `copy=True`, the network keeps its own copies of what `backward` needs. With
    `copy=False` it may keep references to `forward`'s input and output instead, which the caller
    must then leave unchanged until `backward` has run.

    With `engine="numpy"`, every layer runs its own `forward` and `backward`, and nothing is
    compiled.

    With `padded=True`, samples are sequences of (steps, width), and steps at the end that are all
    NaN are padding. An embedding with a `padding` token needs no such setting.

    `weights` holds first values by name, as in `params`. Any others are drawn from the seed.
    """

    def __init__(
        self,
        layers: Layer | Iterable[Layer],
        input_shape: Iterable[int],
        *,
        dtype: DTypeLike = "float32",
        seed: int | np.random.Generator = 0,
        copy: bool = True,
        threads: int | None = None,
        engine: Engine = "fast",
        padded: bool = False,
        weights: Mapping[str, Array] | Arena | None = None,
    ) -> None:
        self.layers = (layers,) if isinstance(layers, Layer) else tuple(layers)
        self.input_shape: Shape = tuple(map(int, input_shape))
        self.dtype = np.dtype(dtype)
        if not self.layers or not all(isinstance(layer, Layer) for layer in self.layers):
            raise InputError("A Network takes one or more layer objects, such as [Softmax()].")
        if not self.input_shape or min(self.input_shape) < 1:
            raise InputError("input_shape must be one sample's positive sizes, such as (3,).")
        if self.dtype not in (np.float32, np.float64):
            raise InputError(f"dtype must be float32 or float64, but is {self.dtype}.")
        if padded and len(self.input_shape) != 2:
            raise InputError("padded=True needs an input_shape of (steps, width).")
        self.padded = padded
        self.padding: float | None = None
        if padded:
            self.padding = np.nan
        elif (token := self.layers[0].padding_token()) is not None:
            self.padding = float(token)
        self.plan = plan = planning.plan_stack(self.layers, self.input_shape)
        self.output_shape = plan.plan.shape
        self.engine = usable_engine(engine)
        self.root = root = substitute(plan, self.engine)
        planning.require_memory(planning.memory_needed(root, 1, 2, self.dtype.itemsize), root, 1)
        self.rng = np.random.default_rng(seed)
        for _, node in self.root.walk():
            if node.why_slow == EDITED:
                note_edit(node.first.layer.type_name())
        if isinstance(weights, Arena):
            self.arena = weights
        else:
            self.arena = Arena(plan, self.dtype)
            self.arena.initialize(self.rng, weights or {})
        self.copy = copy
        self.cores = thread_count(threads)
        self.buffers = self._buffers(self.cores, capacity=0)
        self._scoring: dict[int, Buffers] = {}
        self._scoring_rows = planning.scoring_rows(root)
        self._products = sum(node.products for _, node in self.root.walk())
        self._last: Batch | None = None
        self._busy, self._forwards, self._thread = ProcessLock(), 0, threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies are built anew: views into the arena would come apart if they were copied."""
        build = partial(
            Network,
            dtype=self.dtype,
            copy=self.copy,
            threads=self.cores,
            engine=self.engine,
            padded=self.padded,
        )
        return (
            build,
            (self.layers, self.input_shape),
            (self.arena.values, self.rng.bit_generator.state),
        )

    def __setstate__(self, state: tuple[Array, Any]) -> None:
        self.arena.values[...], self.rng.bit_generator.state = state

    def rebuilt(
        self,
        layers: Iterable[Layer] | None = None,
        input_shape: Shape | None = None,
        engine: Engine | None = None,
    ) -> Network:
        """Another network with these changes. It gets a copy of each array that both have."""
        return Network(
            self.layers if layers is None else layers,
            input_shape or self.input_shape,
            dtype=self.dtype,
            threads=self.cores,
            engine=engine or self.engine,
            padded=self.padded,
            weights=self.arena.named(self.arena.values),
        )

    @property
    def params(self) -> dict[str, Array]:
        """Live views of the parameters, named by position: "0.weight"."""
        return self._by_name(self.arena.values)

    @property
    def grads(self) -> dict[str, Array]:
        """Live views of the parameters' gradients, as the last `backward` left them."""
        return self._by_name(self.arena.gradients)

    def forward(self, x: ArrayLike, out: Array | None = None, *, training: bool = False) -> Array:
        """`training` turns on dropout and batch statistics. `out` may be `x` itself."""
        with self._busy.lock:
            self._thread.last_forward = self._forwards = self._forwards + 1
            return self._forward(np.asarray(x), out, training)

    def backward(self, dy: ArrayLike, out: Array | None = None) -> Array:
        """Return the gradient at the last `forward`'s input, and fill `grads`."""
        with self._busy.lock:
            if getattr(self._thread, "last_forward", self._forwards) != self._forwards:
                raise InputError(
                    "Another thread has called forward since this one did, and backward needs its "
                    "values. Give each thread its own copy.deepcopy of the network."
                )
            return self._backward(np.asarray(dy), out)

    def _forward(self, x: Array, out: Array | None, training: bool) -> Array:
        if x.shape[1:] != self.input_shape or not len(x):
            raise InputError(
                f"forward needs rows of {spell_shape(self.input_shape)}, shaped "
                f"{('rows', *self.input_shape)}, but x has shape {x.shape}."
            )
        self._last = None
        batch = self.batch(len(x), training, needs_dx=True)
        out = self._result(out, batch.y)
        if not self.copy and self._in_place(x) and not np.may_share_memory(x, out):
            batch = replace(batch, x=x)
        else:
            batch.x[...] = x
        if not self.copy and self._in_place(out):
            batch = replace(batch, y=out)
        with single_threaded_blas():
            batch.forward()
        if out is not batch.y:
            out[...] = batch.y
        self._last = batch
        return out

    def _backward(self, dy: Array, out: Array | None) -> Array:
        if (batch := self._last) is None:
            raise InputError("backward needs the values of a forward pass. Call forward first.")
        if dy.shape != batch.y.shape:
            raise InputError(
                f"backward needs dy in the last output's shape, {batch.y.shape}, not {dy.shape}."
            )
        out = self._result(out, batch.dx)
        if self._in_place(dy):
            batch = replace(batch, dy=dy)
        else:
            batch.dy[...] = dy
        read = batch.x, batch.y, batch.dy
        if self._in_place(out) and not any(np.may_share_memory(out, array) for array in read):
            batch = replace(batch, dx=out)
        with single_threaded_blas():
            batch.backward()
        if out is not batch.dx:
            out[...] = batch.dx
        return out

    def batch(self, rows: int, training: bool, needs_dx: bool = False) -> Batch:
        """Buffers for this many rows, which the caller fills in place. All batches share memory."""
        if rows > self.buffers.capacity:
            self.buffers = self._buffers(self.cores, rows)
        return self.buffers.batch(rows, training, needs_dx)

    def in_blocks(self, count: int, work: Callable[[slice, int], None], copies: int = 1) -> None:
        """Call `work(rows, thread)` on blocks of `count` rows, for `copies` networks to score.

        Rows do not affect each other here, so each thread takes whole blocks of its own. The blocks
        follow from `count` alone, so scores are the same on any number of cores.
        """
        worth_waking = PRODUCTS_WORTH_WAKING // max(1, copies * self._products)
        step = min(self._scoring_rows, max(_FEWEST_ROWS, worth_waking, -(-count // _BLOCKS)))
        starts = iter(range(0, count, step))

        def take_blocks(thread: int, _: slice) -> None:
            try:
                for start in starts:
                    work(slice(start, min(start + step, count)), thread)
            finally:
                deque(starts, 0)  # After an error or Ctrl-C, leave none for the other threads.

        with single_threaded_blas():
            Team(self.cores).split(count // max(step, worth_waking), take_blocks)

    def scoring_batch(self, rows: int, thread: int) -> Batch:
        # The blocks may be another member's, whose inputs are fewer and whose blocks are larger.
        if thread not in self._scoring or rows > self._scoring[thread].capacity:
            capacity = max(rows, self._scoring_rows)
            self._scoring[thread] = self.forward_buffers(1, capacity, {})
        return self._scoring[thread].batch(rows, training=False)

    def forward_buffers(self, threads: int, capacity: int, memory: dict[str, Array]) -> Buffers:
        """Buffers for inference alone. Built-in layers can then take turns with `memory`."""
        can_share = all(node.twin is not None for _, node in self.root.walk())
        return self._buffers(threads, capacity, memory if can_share else None)

    def _buffers(
        self, threads: int, capacity: int, shared: dict[str, Array] | None = None
    ) -> Buffers:
        settings = threads, capacity, self.engine == "fast", self.padding, shared
        return Buffers(self.root, self.arena, self.rng, *settings)

    def _by_name(self, flat: Array) -> dict[str, Array]:
        walk = self.plan.walk()
        names = (f"{prefix}.{name}" for prefix, part, _ in walk for name in part.plan.params)
        return {name: self.arena.entries[name].view(flat) for name in names}

    def _in_place(self, array: Array) -> bool:
        """Whether to work on the caller's array itself. Tapes know only the network's own buffers,
        and where there are matrix products, a tape saves more than a copy costs.
        """
        return not self._products and array.dtype == self.dtype and array.flags.carray

    def _result(self, out: Array | None, like: Array) -> Array:
        if out is None:
            return np.empty_like(like)
        if not isinstance(out, np.ndarray) or out.shape != like.shape or out.dtype.kind != "f":
            raise InputError(f"out must be an array of floats with shape {like.shape}.")
        return out
