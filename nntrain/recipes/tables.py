"""The recipe for tables, and for arrays that are not images: an ensemble of small MLPs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nntrain.data.reading.schema import Schema
from nntrain.data.training_data import TrainingData
from nntrain.recipes.base import Recipe, between

_ONE_HOT, _MOST_ONE_HOT = 16, 1_000
_TRAINING_SHARE = 0.83
"""Of the rows, with six folds."""
_MOST_FIRST_WEIGHTS = 1_000_000
"""With very many columns, the first layer is narrower, which keeps the model small."""


def hidden_layers(
    schema: Schema, rows: int, widths: Sequence[int] = (128, 128, 128), activation: str = "silu"
) -> list[Any]:
    layers: list[Any] = []
    for width in (own if rows < 100_000 else 2 * own for own in widths):
        if layers:
            layers.append({"type": "dense", "units": width})
        else:
            units = between(16, _MOST_FIRST_WEIGHTS / math.prod(schema.shape), width)
            layers.append({"type": "scaled_dense", "units": units})
        layers.append(activation)
        if rate := schema.target.recipe_dropout:
            layers.append({"type": "dropout", "rate": rate})
    return layers


def steps_in_epoch(rows: int, batch: int) -> int:
    return math.ceil(_TRAINING_SHARE * rows / batch)


def patience_for(epochs: int) -> int:
    return max(8, epochs // 3)


def table_recipe(schema: Schema, rows: int) -> Recipe:
    numbers, flat = schema.continuous_values(), len(schema.shape) == 1
    batch = 64 if rows < 2_000 else 128 if rows < 8_000 else 256 if rows < 200_000 else 512
    steps = max(3, steps_in_epoch(rows, batch))  # Shorter epochs would be mostly validation.
    epochs = between(3, 5_000_000 / rows, max(30, 800 / steps))
    model: list[Any] = [] if flat else ["flatten"]
    model += [*hidden_layers(schema, rows), {"type": "dense", "init": "lecun_uniform"}]
    return {
        "data": {
            "numbers": "bins" if flat and numbers <= 250 else None,
            "bins": between(2, min(rows / 20, 500 / max(numbers, 1)), 40),
            "one_hot": _ONE_HOT,
            "number_means": rows < 200_000 and numbers <= 1_000,
            "min_count": between(1, rows / 50, 10),
        },
        "model": model,
        "optimizer": {"type": "adamw", "lr": 0.02, "beta2": 0.95, "weight_decay": 0.2},
        "schedule": {"type": "one_cycle", "peak": 0.05},
        "training": {
            "epochs": epochs,
            "batch_size": batch,
            "patience": patience_for(epochs),
            "folds": min(6, rows) if rows < 200_000 else 1,
            "average": 2,
            "calibrate": True,
        },
    }


def rivals(data: TrainingData) -> list[Recipe]:
    """Recipes to try beside `table_recipe`, for the shapes of table on which it can do badly."""
    schema, rows, found = data.schema, data.distinct_rows, []
    if len(schema.shape) > 1 or schema.target.target_is_input:
        return []
    if _has_many_values(data):  # Target means alone blur each value's own effect.
        found.append(recipe := table_recipe(schema, rows))
        recipe["data"] |= {"one_hot": _MOST_ONE_HOT, "min_count": 1}
    if schema.continuous_values() > rows / 2:
        found += [_linear_recipe(schema, rows, screen) for screen in (True, False)]
    return found


def _has_many_values(data: TrainingData) -> bool:
    """Whether a category has a fifth of its rows outside its commonest values."""
    for index, column in enumerate(data.schema.used):
        if column.kind == "category" and len(column.codes) <= _MOST_ONE_HOT:
            counts = np.sort(np.unique(data.train.x[:, index], return_counts=True)[1])
            if counts[:-_ONE_HOT].sum() > len(data.train) / 5:
                return True
    return False


def _linear_recipe(schema: Schema, rows: int, screen: bool) -> Recipe:
    """Adam moves every weight alike, so with all the columns its rate must be low."""
    recipe = table_recipe(schema, rows)
    recipe["data"] |= {"numbers": "standard", "number_means": False, "screen": screen}
    recipe["model"] = [{"type": "dense", "init": "zeros"}]
    recipe["optimizer"]["lr"] = 0.02 if screen else min(0.02, 2 / schema.continuous_values())
    return recipe
