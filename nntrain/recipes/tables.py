"""The recipe for tables, and for arrays that are not images: an ensemble of small MLPs."""

import math
from typing import Any

from nntrain.data.reading.schema import Schema
from nntrain.recipes.base import Recipe, between

_MOST_FIRST_WEIGHTS = 1_000_000
"""With very many columns, the first layer is narrower, which keeps the model small."""


def hidden_layers(schema: Schema, rows: int) -> list[Any]:
    layers: list[Any] = []
    width = 128 if rows < 100_000 else 256
    first = between(16, _MOST_FIRST_WEIGHTS / math.prod(schema.shape), width)
    for kind, units in (("scaled_dense", first), ("dense", width), ("dense", width)):
        layers += [{"type": kind, "units": units}, "silu"]
        if rate := schema.target.recipe_dropout:
            layers.append({"type": "dropout", "rate": rate})
    return layers


def table_recipe(schema: Schema, rows: int) -> Recipe:
    numbers, flat = schema.continuous_values(), len(schema.shape) == 1
    batch = 64 if rows < 2_000 else 128 if rows < 8_000 else 256 if rows < 200_000 else 512
    epochs = between(3, 5_000_000 / rows, max(30, 800 / math.ceil(0.83 * rows / batch)))
    model: list[Any] = [] if flat else ["flatten"]
    model += [*hidden_layers(schema, rows), {"type": "dense", "init": "lecun_uniform"}]
    return {
        "data": {
            "numbers": "bins" if flat and numbers <= 250 else None,
            "bins": between(2, min(rows / 20, 500 / max(numbers, 1)), 40),
            "one_hot": 16,
            "number_means": rows < 200_000 and numbers <= 1_000,
            "min_count": between(1, rows / 50, 10),
        },
        "model": model,
        "optimizer": {"type": "adamw", "lr": 0.02, "beta2": 0.95, "weight_decay": 0.2},
        "schedule": {"type": "one_cycle", "peak": 0.05},
        "training": {
            "epochs": epochs,
            "batch_size": batch,
            "patience": max(8, epochs // 3),
            "folds": min(6, rows) if rows < 200_000 else 1,
            "average": 2,
            "calibrate": True,
        },
    }
