"""The stack and the settings for data that comes without a model. They make an ordinary config."""

import math
from typing import Any

from nntrain.core.types import Shape
from nntrain.data.dataset import Dataset, Schema
from nntrain.data.options import DataOptions
from nntrain.data.reading.images import ImageSchema
from nntrain.data.reading.tables.schema import TableSchema
from nntrain.data.splits import most_folds
from nntrain.model import Model

Recipe = dict[str, Any]

_FEWEST_VALIDATION_ROWS, _MOST_VALIDATION_ROWS = 200, 50_000


def choose_recipe(
    schema: Schema, data: Dataset, options: DataOptions, source: Model | None
) -> Recipe:
    """`source` is the model that training starts from, if there is one."""
    shape, rows = schema.shape, len(data)
    grid = len(shape) in (2, 3) and min(shape[:2]) >= 8 and shape[2:] <= (4,)
    if isinstance(schema, ImageSchema) or grid:
        recipe = _for_images(shape, rows)
    else:
        recipe = _for_rows(schema, rows)
    if schema.target.classes is None:
        recipe.pop("loss", None)
    training = recipe["training"]
    if source is not None:
        recipe = _going_on_from(source, recipe)
    if data.split_key is not None:
        training["folds"] = min(training.get("folds", 1), most_folds(data.split_key, options.split))
    if not options.validation:
        training.pop("patience", None)
    if "validation" in options.model_fields_set:
        training.pop("folds", None)
    elif training.get("folds", 1) == 1:
        # With one member, every row that validates is lost to training.
        share = min(max(0.05, _FEWEST_VALIDATION_ROWS / rows), 0.15, _MOST_VALIDATION_ROWS / rows)
        recipe["data"]["validation"] = float(f"{share:.2g}")
    return recipe


def _for_rows(schema: Schema, rows: int) -> Recipe:
    numbers = math.prod(schema.shape)
    if isinstance(schema, TableSchema):
        numbers = sum(column.kind != "category" for column in schema.used)
    batch = 64 if rows < 2_000 else 128 if rows < 8_000 else 256 if rows < 200_000 else 512
    epochs = _between(3, 5_000_000 / rows, max(30, 800 / math.ceil(0.83 * rows / batch)))
    after: list[Any] = ["silu"]
    if schema.target.classes is not None:  # On numbers, dropout's noise costs more than it saves.
        after.append({"type": "dropout", "rate": 0.1})
    width = 128 if rows < 100_000 else 256
    hidden = [{"type": "dense", "units": width}, *after]
    return {
        "data": {
            "numbers": "bins" if len(schema.shape) == 1 and numbers <= 250 else None,
            "bins": _between(2, min(rows / 20, 500 / max(numbers, 1)), 40),
            "one_hot": 16,
            "number_means": rows < 200_000,
            "min_count": _between(1, rows / 50, 10),
        },
        "model": [
            *["flatten"] * (len(schema.shape) > 1),
            *({"type": "scaled_dense", "units": width}, *after, *hidden, *hidden),
            {"type": "dense", "init": "lecun_uniform"},
        ],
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


def _for_images(shape: Shape, rows: int) -> Recipe:
    """Stages that halve the image and widen the channels, until about 4x4 is left."""
    side = min(shape[:2])
    stages = _between(1, math.log2(side / 3.4), 6)
    model: list[Any] = []
    for later in reversed(range(stages)):
        conv = {"type": "conv2d", "filters": max(16, min(128, 32 << stages) >> later)}
        model += [conv, "batch_norm", "relu"] * (later < 2)
        model += [conv, *["max_pool2d"] * (side >= 2), "batch_norm", "relu"]
    model += ["flatten", {"type": "dropout", "rate": 0.2}]
    model += [{"type": "dense", "units": 256}, "batch_norm", "relu", "dense"]
    batch = 32 if rows < 2_000 else 64 if rows < 20_000 else 128
    return {
        "data": {},
        "model": model,
        "loss": {"type": "cross_entropy", "label_smoothing": 0.1},
        "optimizer": {"type": "adamw", "lr": 0.005, "weight_decay": 0.2},
        "schedule": {
            "type": "one_cycle",
        },
        "training": {
            "epochs": _between(8, 480_000 / rows, 96),
            "batch_size": batch,
            "calibrate": True,
            "augment": {"flip": False, "shift": max(1, side // 10), "cutout": side // 4},
        },
    }


def _going_on_from(source: Model, recipe: Recipe) -> Recipe:
    """The saved stack, trained more gently, so that it keeps what it knows."""
    model = [layer.spec(exclude_defaults=True) for layer in source.head.stack]
    dense = [layer for layer in model if layer["type"] == "dense"]
    if dense and source.head.trained[-1].type_name() == "dense":
        del dense[-1]["units"]
    recipe["training"]["folds"] = len(source.members)
    return recipe | {"model": model, "optimizer": recipe["optimizer"] | {"lr": 0.002}}


def _between(low: int, value: float, high: float) -> int:
    return int(max(low, min(value, high)))
