"""Dividing one job into shares, which threads work on side by side."""

import contextvars
import math
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nntrain.core.types import Array
from nntrain.engine.kernels import aligned
from nntrain.engine.primitives import add_to
from nntrain.engine.products import by_rows, multiply
from nntrain.engine.tape import fork, in_python
from nntrain.engine.threads import helpers

PRODUCTS_WORTH_WAKING = 12_000_000
"""Below this many multiply-adds, waking a sleeping thread costs more than it saves."""
PRODUCTS_WORTH_SHARING = 3_200_000
"""A forward pass of fewer multiply-adds keeps to one thread, as moving data between cores would
cost more than it saves."""
PRODUCTS_IN_A_SHARE = 125_000
"""The least work for one thread. It is low, so that in a pass with several threads the small layers
are divided too, and each sample stays in one core's cache."""
PRODUCTS_PER_VALUE = 24
"""What moving a value through memory costs, in multiply-adds."""

_SHORTEST_SHARE = 8
_FEWEST_ROWS = 2  # A product of one row costs at least as much as one of two.
_M, _K, _N = range(3)  # The sides of a product of (m, k) by (k, n).


@dataclass(frozen=True)
class Team:
    """The threads that a job may use.

    How a job is divided follows from its size and never from timings, so results repeat exactly.
    """

    threads: int = 1
    work: float = math.inf
    """What a job for `split` costs, in multiply-adds. A small one gets fewer shares."""

    def shares(self, count: int) -> int:
        return max(1, int(min(self.threads, count, self.work / PRODUCTS_IN_A_SHARE)))

    def split(self, count: int, work: Callable[[int, slice], object]) -> int:
        """Call `work(thread, share)` on even shares of `range(count)`; return their number."""
        if (shares := self.shares(count)) == 1:
            work(0, slice(0, count))
            return 1
        parts = [
            partial(work, i, slice(count * i // shares, count * (i + 1) // shares))
            for i in range(shares)
        ]
        otherwise = _side_by_side if self.work > PRODUCTS_WORTH_WAKING else _in_turn
        fork(parts, partial(otherwise, parts))
        return shares

    def elementwise(self, work: Callable[..., None], arrays: Sequence[Array], *rest: Any) -> None:
        """Call `work(*arrays, *rest)` on shares of the contiguous arrays' rows, flattened."""
        if len({(len(array), array.size, array.dtype) for array in arrays}) > 1:
            raise ValueError(f"Arrays of {[array.shape for array in arrays]} do not match.")

        def on_share(_: int, rows: slice) -> None:
            work(*(array[rows].reshape(-1, copy=False) for array in arrays), *rest)

        self.split(len(arrays[0]), on_share)

    def rowwise(self, work: Callable[..., None], arrays: Sequence[Array], *rest: Any) -> None:
        """Like `elementwise`, but `work` gets matrices, whose rows are the arrays' last axes."""
        matrices = [array.reshape(-1, array.shape[-1], copy=False) for array in arrays]
        self.split(len(matrices[0]), lambda _, rows: work(*(m[rows] for m in matrices), *rest))

    def add_up(self, parts: Sequence[Array], total: Array) -> None:
        """Add what other threads have summed to `total`."""

        def on_share(_: int, rows: slice) -> None:
            for part in parts:
                add_to(part[rows].ravel(), total[rows].ravel())

        if parts:
            self.split(len(total), on_share)

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        """out = a b, for matrices."""
        (m, k), n = a.shape, b.shape[-1]
        apart = not (np.may_share_memory(a, out) or np.may_share_memory(b, out))
        if not apart or (b.shape, out.shape) != ((k, n), (m, n)) or not out.flags.carray:
            in_python(np.matmul, a, b, out)  # It handles or refuses each of these.
            return
        side = _side_to_cut(a, b)
        if m == 1:  # The time goes into reading b, so each thread reads a piece of its own.
            side = _K if by_rows(b) else _N
        length = (m, k, n)[side]
        team = Team(min(self.threads, length // _SHORTEST_SHARE), max(m, _FEWEST_ROWS) * k * n)
        if side == _M:
            team.split(m, lambda _, some: multiply(a[some], b, out[some]))
        elif side == _N:
            team.split(n, lambda _, some: multiply(a, b[:, some], out[:, some]))
        else:
            parts = [out, *aligned((team.shares(k) - 1, m, n), out.dtype)]
            team.split(k, lambda thread, some: multiply(a[:, some], b[some], parts[thread]))
            team.add_up(parts[1:], out)


class NumPyTeam(Team):
    """What `own.team` is in the NumPy engine, where no kernel may run."""

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        np.matmul(a, b, out)


def _side_to_cut(a: Array, b: Array) -> int:
    """Choose the side along which to divide a product.

    Moving data between cores is slow, so a layer's three products are all divided alike. They are
    divided by samples, as the layer's other work is, unless its weights are the larger load.
    """
    if not by_rows(a):  # x' dy
        samples, inputs, units = _K, _M, _N
    elif not by_rows(b):  # dy W'
        samples, inputs, units = _M, _N, _K
    else:  # x W
        samples, inputs, units = _M, _K, _N
    size = *a.shape, b.shape[1]
    cut, whole = (units, inputs) if size[units] > 2 * size[inputs] else (inputs, units)
    activations = size[samples] * (size[cut] / 2 + size[whole])
    return samples if size[inputs] * size[units] <= activations else cut


def _in_turn(parts: Sequence[Callable[[], object]]) -> None:
    for part in parts:
        part()


def _side_by_side(parts: Sequence[Callable[[], object]]) -> None:
    # The copied context carries np.errstate to the other threads.
    others = [helpers("team").submit(contextvars.copy_context().run, part) for part in parts[1:]]
    try:
        parts[0]()
    finally:
        wait(others)
    for other in others:
        other.result()
