"""The recipe for a table with text or images: a branch for each sort of input, under one output."""

import math
from typing import Any

from nntrain.core.options import fold_name
from nntrain.data.inputs import ImageInput
from nntrain.data.options import DataOptions
from nntrain.data.training_data import TrainingData
from nntrain.features.pixels import files_in
from nntrain.model import Model
from nntrain.recipes import column_encoders
from nntrain.recipes.base import Recipe, between
from nntrain.recipes.images import convolutions, image_recipe
from nntrain.recipes.tables import hidden_layers, table_recipe

_DROPOUT = {"type": "dropout", "rate": 0.3}
_SLOW = 0.005


def content_recipes(data: TrainingData, options: DataOptions, source: Model | None) -> list[Recipe]:
    """One in which the text and images lead. If the table has other columns, also one without the
    text and images, and one in which they learn slowly.
    """
    schema, rows = data.schema, data.distinct_rows
    if source is not None:  # It brings its own stack and encoders.
        return [table_recipe(schema, rows) | sparse_training(rows)]
    texts, images = (
        {c.name: data.train.contents[c.name] for c in schema.content_columns if c.kind == kind}
        for kind in ("text", "image")
    )
    given = {fold_name(name): encoder for name, encoder in options.encoders.items()}
    open_texts, open_images = (
        {name: cells for name, cells in own.items() if fold_name(name) not in given}
        for own in (texts, images)
    )
    chosen = column_encoders.for_texts(open_texts, options) | column_encoders.for_images(
        open_images, options
    )
    encoded = {name for name in (*texts, *images) if name in chosen or given.get(fold_name(name))}
    shapes = {
        name: ImageInput.suiting(name, files_in(cells), options).shape
        for name, cells in images.items()
        if name not in encoded
    }
    if shapes and len(schema.used) == 1:
        return [image_recipe(schema, rows, *shapes.values())]
    leading: dict[str, list[Any]] = {
        name: [{"type": "reshape", "shape": list(shape)}, *convolutions(shape)]
        for name, shape in shapes.items()
    }
    if texts:
        leading["ngrams"] = [_sparse_layer(schema.target.width)]
    slow = dict(leading)
    if encoded:
        leading["encodings"] = [_DROPOUT, {"type": "dense", "units": 256}, "relu", _DROPOUT]
        slow["encodings"] = [_DROPOUT, _sparse_layer(schema.target.width) | {"type": "dense"}]
    if len(schema.used) == len(texts) + len(images):
        return [_with_branches(data, chosen, leading) | sparse_training(rows, bool(encoded))]
    columns = {"columns": hidden_layers(schema, rows)}
    slow = {
        name: [{"type": "sequence", "rate": _SLOW, "layers": own}] for name, own in slow.items()
    }
    recipes = [
        _with_branches(data, chosen, columns | leading) | sparse_training(rows, bool(encoded)),
        _with_branches(data, chosen, columns | slow),
    ]
    named = {*given, *map(fold_name, options.columns)}
    if named.isdisjoint(map(fold_name, (*texts, *images))):
        recipes.insert(1, without := table_recipe(schema, rows))
        without["data"]["columns"] = dict.fromkeys((*texts, *images), "unused")
    return recipes


def _with_branches(
    data: TrainingData, chosen: dict[str, Any], branches: dict[str, list[Any]]
) -> Recipe:
    recipe = table_recipe(data.schema, data.distinct_rows)
    sliced = [[{"type": "slice", "inputs": name}, *layers] for name, layers in branches.items()]
    recipe["data"]["encoders"] = chosen
    recipe["model"] = [{"type": "concat", "branches": sliced}, recipe["model"][-1]]
    return recipe


def sparse_recipe(rows: int, inputs: int, outputs: int) -> Recipe:
    """For samples that are the pairs of a sparse matrix."""
    model = [_sparse_layer(outputs) | {"inputs": inputs}, "dense"]
    return {"data": {"numbers": "raw"}, "model": model} | sparse_training(rows)


def sparse_training(rows: int, has_encoder: bool = False) -> Recipe:
    batch = 32 if rows < 2_000 else 128 if rows < 50_000 else 512
    return {
        "optimizer": {"type": "adamw", "lr": 0.003 if has_encoder else 0.005, "weight_decay": 0.2},
        "schedule": {"type": "one_cycle", "peak": 0.1},
        "training": {
            "epochs": between(3, 500 / math.ceil(0.8 * rows / batch), 30),
            "batch_size": batch,
            "folds": min(6, rows) if rows < 100_000 else 1,
            "calibrate": True,
        },
    }


def _sparse_layer(outputs: int) -> dict[str, Any]:
    """It is linear, so units beyond the outputs would only cost time."""
    units = 8 * between(1, math.ceil(outputs / 8), 8)
    return {"type": "sparse_dense", "units": units, "init": "zeros"}
