"""Prediction intervals, by conformal prediction with a learned scale."""

from dataclasses import dataclass, fields

import numpy as np

from nntrain.core.types import Array


@dataclass(frozen=True)
class Intervals:
    """interval = estimate + scale * (quantiles of held-out errors over their scale).

    The scale says how hard a row is. Its logarithm is linear in the network's last hidden values,
    and piecewise linear in the estimate.
    """

    knots: Array
    """Quantiles of the estimate."""
    weights: Array
    """For a constant, for each stretch between two knots, and for each hidden value."""
    scale_range: Array
    edges: Array
    """The scales that divide rows into easier and harder groups."""
    errors: Array
    """For each group, evenly spaced quantiles of its errors over their scale."""
    rows: Array
    """How many errors each group had."""
    narrowing: Array
    """The errors are those of single members. Their mean errs less, by this factor."""

    def bounds(self, estimates: Array, hidden: Array, level: float, single: bool = False) -> Array:
        """(2, rows): lower and upper bounds. `single` says that one member gave the estimates."""
        scale = np.exp(scale_inputs(estimates, hidden, self.knots) @ self.weights)
        scale = np.clip(scale, *self.scale_range)
        # A new error is equally likely to fall in each of the rows + 1 gaps between the old ones.
        ranks = np.array([1 - level, 1 + level]) / 2 * (self.rows.item() + 1)
        places = np.linspace(1, self.rows.item(), self.errors.shape[1])
        quantiles = np.array([np.interp(ranks, places, own) for own in self.errors])
        reach = scale * quantiles[np.searchsorted(self.edges, scale)].T
        reach *= 1 if single else self.narrowing
        return np.array([estimates + np.minimum(reach[0], 0), estimates + np.maximum(reach[1], 0)])

    @property
    def highest_level(self) -> float:
        return float(((self.rows - 1) / (self.rows + 1)).item())

    def tensors(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def scale_inputs(estimates: Array, hidden: Array, knots: Array) -> Array:
    ramps = np.clip((estimates[:, None] - knots[:-1]) / np.diff(knots), 0, 1)
    return np.column_stack([np.ones(len(estimates)), ramps, hidden])
