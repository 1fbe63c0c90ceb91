"""How work is shared out over cores."""

import contextvars
import math
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nntrain.kernels import Array
from nntrain.machine import helpers
from nntrain.primitives import add_to
from nntrain.products import multiply
from nntrain.tape import fork, run

PRODUCTS_WORTH_WAKING = 12_000_000
"""Multiply-adds below which waking a sleeping thread costs what it saves."""
PRODUCTS_IN_A_SHARE = 250_000
"""The fewest that are worth handing to a thread that is already watching a tape."""
PRODUCTS_PER_VALUE = 24
"""What moving a value through memory costs, in multiply-adds."""

_SHORTEST_SHARE = 8


@dataclass(frozen=True)
class Team:
    """Shares follow from sizes, never from timings, so results repeat bit for bit."""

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
        in_python = _side_by_side if self.work > PRODUCTS_WORTH_WAKING else _in_turn
        fork(parts, partial(in_python, parts))
        return shares

    def elementwise(self, work: Callable[..., None], arrays: Sequence[Array], *rest: Any) -> None:
        """Call `work(*arrays, *rest)` on shares of the contiguous arrays' rows, flattened."""
        self.split(len(arrays[0]), lambda _, rows: work(*(a[rows].ravel() for a in arrays), *rest))

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        """out = a b, for matrices."""
        (m, k), n = a.shape, b.shape[1]
        side, length = _side_to_cut(a, b)
        team = Team(min(self.threads, length // _SHORTEST_SHARE), m * k * n)
        if m == 1:  # NumPy has a quicker way for that, which does not copy b first.
            run(np.matmul, a, b, out)
        elif side == "k" and out.flags.c_contiguous:
            team._sum_of_parts(a, b, out)
        elif side == "n":
            team.split(n, lambda _, some: multiply(a, b[:, some], out[:, some]))
        else:
            team.split(m, lambda _, some: multiply(a[some], b, out[some]))

    def _sum_of_parts(self, a: Array, b: Array, out: Array) -> None:
        parts = [out, *np.empty((self.shares(len(b)) - 1, *out.shape), out.dtype)]
        self.split(len(b), lambda thread, some: multiply(a[:, some], b[some], parts[thread]))

        def add_up(_: int, rows: slice) -> None:
            for part in parts[1:]:
                add_to(part[rows].ravel(), out[rows].ravel())

        self.split(len(out), add_up)


def _side_to_cut(a: Array, b: Array) -> tuple[str, int]:
    """For (m, k) by (k, n). Moving data between cores is slow, so x W, x' dy and dy W' are all cut
    alike: between samples, as other work is, or where the weights are larger, between those.
    """
    size = {"m": len(a), "k": len(b), "n": b.shape[1]}
    transposed = [matrix.strides[0] < matrix.strides[1] for matrix in (a, b)]
    samples, inputs, units = "kmn" if transposed[0] else "mnk" if transposed[1] else "mkn"
    cut, whole = (units, inputs) if size[units] > 2 * size[inputs] else (inputs, units)
    moved = size[samples] * (size[cut] / 2 + size[whole])
    side = samples if size[inputs] * size[units] <= moved else cut
    return side, size[side]


def _in_turn(parts: Sequence[Callable[[], object]]) -> None:
    for part in parts:
        part()


def _side_by_side(parts: Sequence[Callable[[], object]]) -> None:
    # The copied context carries np.errstate to the other threads.
    others = [helpers().submit(contextvars.copy_context().run, part) for part in parts[1:]]
    try:
        parts[0]()
    finally:
        wait(others)
    for other in others:
        other.result()
