"""Comparing one tensor's claimed gradient with slopes measured from forward values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from nntrain.core.types import Array

Status = Literal["pass", "fail", "inconclusive"]

STEP = 1e-6
TOLERANCE = 1e-4
"""Relative to the gradient's size: ten times finer than a 0.1% slip."""

_COORDINATES = 96
_DIRECTIONS = 8
_ROUNDING = 32 * np.finfo(np.float64).eps


@dataclass(frozen=True)
class Finding:
    status: Status
    error: float | None = None
    detail: str = ""


class _Probe(NamedTuple):
    claimed: float
    measured: float
    error: float
    """Relative, and shrunk where rounding noise is all that could be measured."""
    smooth: bool


class Prober:
    """`terms` runs forward, and returns an array whose sum is the function being checked."""

    def __init__(self, terms: Callable[[], Array], rng: "np.random.Generator") -> None:
        self.terms, self.rng = terms, rng
        self.base = terms()
        self.noise = _ROUNDING * max(float(np.abs(self.base).sum()), 1.0) / STEP

    def check(self, name: str, values: Array, gradient: Array) -> Finding:
        """`values` is the live tensor that forward reads."""
        if not np.isfinite(gradient).all():
            place = _spell(name, np.argmin(np.isfinite(gradient)), values)
            return Finding(
                "fail", None, f"{place} is not finite: backward must overwrite it, never add to it."
            )
        directions = list(self._directions(values))
        probes = [self._probe(values, gradient, direction) for direction in directions]
        good = [pair for pair in zip(probes, directions, strict=True) if pair[0].smooth]
        worst, direction = max(good, key=lambda pair: pair[0].error, default=(None, values))
        if worst is not None and worst.error > TOLERANCE:
            index, at = self._worst_coordinate(values, gradient, direction)
            return Finding(
                "fail",
                worst.error,
                f"{_spell(name, index, values)} is {at.claimed:.6g} by backward, but "
                f"{at.measured:.6g} by finite differences.",
            )
        if worst is None or 2 * len(good) < len(probes):
            detail = f"{name}: only {len(good)} of {len(probes)} probes were clear of kinks."
            return Finding("inconclusive", None, detail)
        return Finding("pass", worst.error)

    def check_shift(self, values: Array, gradient: Array) -> Finding:
        """Move all inputs together. Ties stay tied, so the slope exists even for a maximum."""
        probe = self._probe(values, gradient, np.ones(values.shape))
        if probe.smooth and probe.error > TOLERANCE:
            return Finding(
                "fail",
                probe.error,
                f"On tied inputs, sum(dx) is {probe.claimed:.6g} by backward, but "
                f"{probe.measured:.6g} by finite differences.",
            )
        return Finding("pass", probe.error if probe.smooth else 0.0)

    def _directions(self, values: Array) -> Iterator[Array]:
        """Each coordinate of a small tensor; for a large one, mixtures of every element."""
        if values.size <= _COORDINATES:
            yield from np.eye(values.size).reshape(-1, *values.shape)
            return
        for _ in range(_DIRECTIONS):
            signs = self.rng.choice([-1.0, 1.0], values.shape)
            yield signs * self.rng.uniform(0.5, 1.5, values.shape) / np.sqrt(values.size)

    def _probe(self, values: Array, gradient: Array, direction: Array) -> _Probe:
        original = values.copy()
        slopes = []
        for step in (STEP, -STEP):
            np.add(original, step * direction, out=values)
            slopes.append(float(np.sum(self.terms() - self.base)) / step)
        values[...] = original
        right, left = slopes
        claimed, measured = float(np.vdot(gradient, direction)), (right + left) / 2
        typical = np.linalg.norm(gradient) * np.linalg.norm(direction) / np.sqrt(values.size)
        scale = max(abs(claimed), abs(measured), float(typical)) + self.noise / TOLERANCE
        # A kink within the step spoils the mean slope by half the gap between left and right.
        smooth = bool(abs(right - left) <= TOLERANCE * scale)
        return _Probe(claimed, measured, float(abs(claimed - measured) / scale), smooth)

    def _worst_coordinate(
        self, values: Array, gradient: Array, direction: Array
    ) -> tuple[int, _Probe]:
        """Halve a direction again and again, keeping the half that is more wrong."""

        def along(indices: Array, weights: Array | float) -> _Probe:
            part = np.zeros(values.size)
            part[indices] = weights
            return self._probe(values, gradient, part.reshape(values.shape))

        def wrongness(indices: Array) -> float:
            probe = along(indices, direction.ravel()[indices])
            return abs(probe.claimed - probe.measured)

        suspects = np.flatnonzero(direction)
        while len(suspects) > 1:
            suspects = max(np.array_split(suspects, 2), key=wrongness)
        return int(suspects[0]), along(suspects, 1.0)


def _spell(name: str, flat_index: int | np.intp, values: Array) -> str:
    return f"{name}{[int(i) for i in np.unravel_index(flat_index, values.shape)]}"
