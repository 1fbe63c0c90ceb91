"""Muon's step for the hidden matrices. Each thread takes whole matrices."""

import math
from collections.abc import Sequence

import numpy as np

from nntrain.core.types import Array
from nntrain.engine.formulas import Formula
from nntrain.engine.kernels import aligned, kernel
from nntrain.engine.products import multiply
from nntrain.engine.team import Team
from nntrain.optimizers import NEWTON_SCHULZ, NEWTON_SCHULZ_EPS, NEWTON_SCHULZ_STEPS, Muon

Matrix = tuple[Array, Array, Array]
"""w, g and m."""

_SQUARES = 5


class MuonTwin:
    def __init__(self, muon: Muon, matrices: Sequence[Matrix], threads: int) -> None:
        self.muon = muon
        self.with_momentum = Formula(muon.with_momentum, ["g", "m"], ["u", "m"])
        self.moved = Formula(
            lambda *given: [muon.moved(*given)], ["w", "direction"], ["w"], ["lr", "decay", "scale"]
        )
        self.shares: list[list[Matrix]] = [[] for _ in range(min(threads, len(matrices)))]
        for matrix in sorted(matrices, key=_cost, reverse=True):
            min(self.shares, key=lambda share: sum(map(_cost, share))).append(matrix)
        size = max(w.size for w, *_ in matrices)
        side = max(min(w.shape) for w, *_ in matrices)
        self.rooms = [
            [aligned((values,), np.float32) for values in (size, size, *[side * side] * _SQUARES)]
            for _ in self.shares
        ]

    def step(self, lr: Array, decay: float) -> None:
        def work(thread: int, _: slice) -> None:
            for w, g, m in self.shares[thread]:
                u, direction = (room[: w.size].reshape(w.shape) for room in self.rooms[thread][:2])
                self.with_momentum(Team(), [g, m, u])
                orthogonalize(u, direction, self.rooms[thread][2:])
                numbers = lr, np.array([decay]), np.array([self.muon.step_scale(w)])
                self.moved(Team(), [w, direction], numbers)

        Team(len(self.shares)).split(len(self.shares), work)


def orthogonalize(u: Array, result: Array, rooms: Sequence[Array]) -> None:
    """Each step multiplies x by a polynomial P of its Gram matrix G, and so turns G into P G P.

    The steps can therefore run on small square matrices, and x is multiplied only once.
    """
    side, wide = min(u.shape), len(u) <= u.shape[1]
    gram, square, factor, total, spare = (room[: side * side].reshape(side, side) for room in rooms)
    _normalize(u.ravel(), NEWTON_SCHULZ_EPS)
    lying = u if wide else u.T
    multiply(lying, lying.T, gram)
    for step in range(NEWTON_SCHULZ_STEPS):
        multiply(gram, gram, square)
        _polynomial(gram, square, *NEWTON_SCHULZ, factor if step else total)
        if step:
            multiply(factor, total, spare)
            total, spare = spare, total
        if step < NEWTON_SCHULZ_STEPS - 1:
            multiply(factor if step else total, gram, square)
            multiply(square, factor if step else total, gram)
    if wide:
        multiply(total, u, result)
    else:
        multiply(u, total.T, result)


def _cost(matrix: Matrix) -> int:
    small, large = sorted(matrix[0].shape)
    return int(small * small * (2 * large + 17 * small))


@kernel
def _normalize(u: Array, eps: float) -> None:
    total = 0.0
    for i in range(len(u)):
        total += float(u[i]) * float(u[i])
    factor = np.float32(1 / (math.sqrt(total) + eps))
    for i in range(len(u)):
        u[i] *= factor


@kernel
def _polynomial(gram: Array, square: Array, a: float, b: float, c: float, result: Array) -> None:
    for i in range(len(gram)):
        for j in range(len(gram)):
            result[i, j] = np.float32(b) * gram[i, j] + np.float32(c) * square[i, j]
        result[i, i] += a
