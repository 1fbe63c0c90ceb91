"""First values for weights, scaled so that signals neither fade nor swell with depth."""

import math
from typing import Literal

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.layers.base import Param

InitName = Literal[
    "he_uniform",
    "he_normal",
    "glorot_uniform",
    "glorot_normal",
    "lecun_uniform",
    "lecun_normal",
    "zeros",
]
INIT_HELP = (
    "First weights: He suits the ReLU family, Glorot tanh and sigmoid, LeCun SELU, and zeros the "
    "end of a residual branch."
)


def weights(shape: Shape, init: InitName = "he_uniform") -> Param:
    """Random weights, shaped (..., inputs, outputs), that weight decay applies to."""
    if init == "zeros":
        return Param(shape, 0.0, decay=True)
    rule, _, distribution = init.partition("_")
    fan_in = math.prod(shape[:-1])
    fan_out = math.prod(shape[:-2]) * shape[-1]
    variance = {"he": 2 / fan_in, "glorot": 2 / (fan_in + fan_out), "lecun": 1 / fan_in}[rule]

    def draw(rng: np.random.Generator, shape: Shape) -> Array:
        if distribution == "normal":
            return rng.standard_normal(shape, np.float32) * math.sqrt(variance)
        return (2 * rng.random(shape, np.float32) - 1) * math.sqrt(3 * variance)

    return Param(shape, draw, decay=True)
