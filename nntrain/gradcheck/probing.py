"""Measuring slopes from forward values, and comparing a claimed gradient with them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nntrain.core.types import Array

STEP = 1e-6
TOLERANCE = 1e-4
"""Relative to the gradient's size. That is ten times finer than a mistake of 0.1%."""

_DIRECTIONS = 8
_ROUNDING = 32 * np.finfo(np.float64).eps


@dataclass(frozen=True)
class Slopes:
    """The slopes of a function along some directions in one tensor."""

    directions: Array
    """One for each row, flattened."""
    left: Array
    right: Array
    noise: float
    """How far rounding alone can move a slope."""

    @property
    def measured(self) -> Array:
        return np.asarray((self.left + self.right) / 2)

    def claimed(self, gradient: Array) -> Array:
        return self.directions @ gradient.ravel()

    def errors(self, gradient: Array) -> Array:
        """The relative error along each direction, or NaN where a kink lies within the step."""
        claimed = self.claimed(gradient)
        lengths = np.linalg.norm(self.directions, axis=1)
        typical = lengths * np.linalg.norm(gradient) / np.sqrt(gradient.size)
        scale = np.max(np.abs([claimed, self.measured, typical]), axis=0) + self.noise / TOLERANCE
        smooth = np.abs(self.right - self.left) <= TOLERANCE * scale
        return np.where(smooth, np.abs(claimed - self.measured) / scale, np.nan)

    def fit(self, gradient: Array) -> bool:
        """Whether most directions are clear of kinks, and all of those agree with `gradient`."""
        errors = self.errors(gradient)
        return bool(np.isnan(errors).mean() <= 0.5 and np.nanmax(errors) <= TOLERANCE)


class Prober:
    """`terms` runs forward, and returns an array whose sum is the function being checked."""

    def __init__(self, terms: Callable[[], Array], rng: np.random.Generator) -> None:
        self.terms, self.rng = terms, rng
        self.base = terms()
        self.noise = _ROUNDING * max(float(np.abs(self.base).sum()), 1.0) / STEP

    def slopes(self, values: Array, most_elements: int) -> Slopes:
        """Move each element of a small tensor alone. In a larger one, move all of them together in
        a few random directions. `values` is the very array that forward reads.
        """
        if values.size <= max(most_elements, _DIRECTIONS):
            return self.along(values, np.eye(values.size))
        directions = self.rng.uniform(-1, 1, (_DIRECTIONS, values.size))
        directions += np.copysign(0.5, directions)  # No element is left nearly still.
        directions /= np.sqrt(values.size)
        return self.along(values, directions)

    def along(self, values: Array, directions: Array) -> Slopes:
        original = values.copy()

        def slope(direction: Array, step: float) -> float:
            values[...] = original + step * direction.reshape(values.shape)
            return float(np.sum(self.terms() - self.base)) / step

        left, right = (np.array([slope(d, step) for d in directions]) for step in (-STEP, STEP))
        values[...] = original
        return Slopes(directions, left, right, self.noise)

    def worst_element(self, values: Array, gradient: Array, direction: Array) -> tuple[int, float]:
        """Find a wrong element by halving a wrong direction. Return its index and its slope."""

        def along_part(indices: Array, weights: Array | float) -> Slopes:
            part = np.zeros((1, values.size))
            part[0, indices] = weights
            return self.along(values, part)

        def error_in(indices: Array) -> float:
            slopes = along_part(indices, direction[indices])
            return float(abs(slopes.claimed(gradient) - slopes.measured)[0])

        suspects = np.flatnonzero(direction)
        while len(suspects) > 1:
            suspects = max(np.array_split(suspects, 2), key=error_in)
        return int(suspects[0]), float(along_part(suspects, 1.0).measured[0])
