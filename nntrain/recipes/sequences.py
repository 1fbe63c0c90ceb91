"""The recipe for sequences of (steps, channels): an ensemble of small convolutional networks."""

import math
from typing import Any

from nntrain.data.reading.schema import Schema
from nntrain.recipes.base import Recipe, between

_WIDTH = 64


def sequence_recipe(schema: Schema, rows: int) -> Recipe:
    """Long sequences are halved until a few convolutions span them. Pooling over the steps then
    makes the answer independent of where a pattern lies, and of the padding.
    """
    steps, task = schema.shape[0], schema.target
    conv = {"type": "conv1d", "filters": _WIDTH, "kernel": 5}
    model: list[Any] = [conv, "batch_norm", "relu"]
    if task.answers_each_of(steps):
        both_ways = {"type": "gru", "units": _WIDTH, "output": "all", "direction": "both"}
        model += [{"type": "concat", "branches": [[both_ways], []]}, conv, "relu", "dense"]
    else:
        for _ in range(between(0, math.log2(steps / 16), 8)):
            model += ["max_pool1d", conv, "batch_norm", "relu"]
        last = {"type": "gru", "units": _WIDTH}
        model += [conv, "batch_norm", "relu"]
        model.append({"type": "concat", "branches": ["global_avg_pool", "global_max_pool", last]})
        if rate := task.recipe_dropout:
            model.append({"type": "dropout", "rate": 2 * rate})
        model.append({"type": "dense", "init": "lecun_uniform"})
    recipe: Recipe = {
        "data": {},
        "model": model,
        "optimizer": {"type": "adamw", "lr": 0.005, "weight_decay": 0.1},
        "schedule": {"type": "one_cycle", "peak": 0.1},
        "training": {
            "epochs": between(5, 100_000 / rows, 40),
            "batch_size": 16 if rows < 1_000 else 32 if rows < 10_000 else 128,
            "folds": min(6, rows) if rows * steps < 200_000 else 1,
            "calibrate": True,
        },
    }
    if task.recipe_loss is not None:
        recipe["loss"] = dict(task.recipe_loss)
    return recipe
