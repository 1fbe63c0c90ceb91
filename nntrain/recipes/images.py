"""The recipe for images: a small convolutional network, trained with augmentation."""

import math
from typing import Any

from nntrain.core.types import Shape
from nntrain.data.reading.schema import Schema
from nntrain.recipes.base import Recipe, between

_LONGEST = 3
"""Past this ratio of its sides, an image is a strip."""


def convolutions(shape: Shape) -> list[Any]:
    """Each stage halves the image and widens the channels, until about 4x4 pixels are left."""
    side = min(shape[:2])
    stages = between(1, math.log2(side / 3.4), 6)
    if is_strip := max(shape[:2]) > _LONGEST * side:  # Its wide layers must see few pixels too.
        stages = between(1, math.log2(min(side, math.sqrt(shape[0] * shape[1]) / 3.4)), 6)
    model: list[Any] = []
    for stages_left in reversed(range(stages)):
        conv = {"type": "conv2d", "filters": max(16, min(128, 32 << stages) >> stages_left)}
        if stages_left < 2:  # A second convolution is cheap once the image is small.
            model += [conv, "batch_norm", "relu"]
        model.append(conv)
        if side >= 2:
            model.append("max_pool2d")
        model += ["batch_norm", "relu"]
    if is_strip:  # What matters may lie anywhere along a strip.
        model.append({"type": "concat", "branches": ["global_max_pool", "global_avg_pool"]})
    model += ["flatten", {"type": "dropout", "rate": 0.2}]
    return [*model, {"type": "dense", "units": 256}, "batch_norm", "relu"]


def image_recipe(schema: Schema, rows: int, shape: Shape = ()) -> Recipe:
    """`shape` is that of the images, if they are a table's."""
    shape = shape or schema.shape
    side, model = min(shape[:2]), [*convolutions(shape), "dense"]
    recipe: Recipe = {
        "data": {},
        "model": model,
        "optimizer": {"type": "adamw", "lr": 0.005, "weight_decay": 0.2},
        "schedule": {"type": "one_cycle"},
        "training": {
            "epochs": between(8, 480_000 / rows, 96),
            "batch_size": 32 if rows < 2_000 else 64 if rows < 20_000 else 128,
            "calibrate": True,
            "augment": {"flip": False, "shift": max(1, side // 10), "cutout": side // 4},
        },
    }
    if schema.target.recipe_loss is not None:
        recipe["loss"] = dict(schema.target.recipe_loss)
    return recipe
