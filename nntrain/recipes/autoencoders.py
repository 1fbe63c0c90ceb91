"""The recipe for reconstruction: dense layers down to a short code, and up again."""

import math

from nntrain.data.reading.schema import Schema
from nntrain.recipes.base import Recipe, between


def autoencoder_recipe(schema: Schema, rows: int) -> Recipe:
    """The code is model[3], whatever the data."""
    values = math.prod(schema.shape)
    hidden = {"type": "dense", "units": between(64, 2 * values, 256)}
    code = {"type": "dense", "units": between(1, math.sqrt(values), 64), "init": "lecun_uniform"}
    last = {"type": "dense", "init": "lecun_uniform"}
    return {
        "data": {},
        "model": ["flatten", hidden, "silu", code, hidden, "silu", last],
        "optimizer": {"type": "adamw", "lr": 0.003},
        "schedule": {"type": "one_cycle", "peak": 0.1},
        "training": {
            "epochs": between(5, 600_000 / rows, 100),
            "batch_size": 32 if rows < 5_000 else 128,
            "calibrate": True,
        },
    }
