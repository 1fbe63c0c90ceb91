"""Random inputs, parameters and targets on which layers and losses are checked."""

import math

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.layers import Layer
from nntrain.losses import Loss
from nntrain.network.arena import Arena


def random_inputs(layer: Layer, shape: Shape, rng: np.random.Generator, scale: float = 1) -> Array:
    if limit := layer.index_limit():
        return rng.integers(limit, size=shape).astype(float)
    return scale * distinct_values(shape, rng)


def distinct_values(shape: Shape, rng: np.random.Generator) -> Array:
    """Values of both signs, all different and none near zero, to avoid the usual kinks and ties."""
    size = math.prod(shape)
    sizes = 0.1 + 1.7 * (rng.permutation(size) + rng.uniform(0.25, 0.75, size)) / size
    return np.asarray(sizes * rng.choice([-1, 1], size)).reshape(shape)


def shake_parameters(arena: Arena, rng: np.random.Generator) -> None:
    """Move parameters off their first values. With a scale of 1, forgetting it would pass."""
    for entry in arena.entries.values():
        if entry.is_trained:
            values = entry.view(arena.values)
            spread = values.std()
            values += rng.standard_normal(values.shape) * (0.1 * spread if spread else 0.3)


def loss_samples(
    loss: Loss, rows: int, width: int, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Outputs, targets and sample weights."""
    target: Array
    if loss.takes == "classes":
        target = rng.integers(width, size=rows)
    else:
        target = rng.uniform(0.1, 0.9, (rows, width))
    return 2 * distinct_values((rows, width), rng), target, rng.uniform(0.5, 1.5, rows)
