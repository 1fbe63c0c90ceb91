"""The recipe for a table with text or images: a branch for each sort of input, under one output."""

import math
from typing import Any

import numpy as np

from nntrain.core.notices import notices
from nntrain.core.options import fold_name
from nntrain.core.types import Array
from nntrain.core.wording import listed, quoted
from nntrain.data.dataset import subsample
from nntrain.data.inputs import ImageInput
from nntrain.data.options import DataOptions
from nntrain.data.training_data import TrainingData
from nntrain.features.pixels import files_in
from nntrain.model import Model
from nntrain.recipes import encoders, photos
from nntrain.recipes.base import Recipe, between
from nntrain.recipes.images import convolutions, image_recipe
from nntrain.recipes.tables import hidden_layers, table_recipe

_CHARACTERS_IN_A_TOKEN = 4
_BY_NGRAMS = "text is learned from its n-grams alone"


def content_recipe(data: TrainingData, options: DataOptions, source: Model | None) -> Recipe:
    schema, rows = data.schema, data.distinct_rows
    if source is not None:  # It brings its own stack and encoders.
        return table_recipe(schema, rows) | sparse_training(rows)
    texts, images = (
        {c.name: data.train.contents[c.name] for c in schema.content_columns if c.kind == kind}
        for kind in ("text", "image")
    )
    given = {fold_name(name): encoder for name, encoder in options.encoders.items()}
    open_texts, open_images = (
        {name: cells for name, cells in own.items() if fold_name(name) not in given}
        for own in (texts, images)
    )
    chosen = _text_encoders(open_texts, options) | _image_encoders(open_images, options)
    encoded = {name for name in (*texts, *images) if name in chosen or given.get(fold_name(name))}
    shapes = {
        name: ImageInput.suiting(name, files_in(cells), options).shape
        for name, cells in images.items()
        if name not in encoded
    }
    if shapes and len(schema.used) == 1:
        return image_recipe(schema, rows, *shapes.values())
    branches = [
        [_slice(name), {"type": "reshape", "shape": list(shape)}, *convolutions(shape)]
        for name, shape in shapes.items()
    ]
    recipe = table_recipe(schema, rows)
    if len(schema.used) > len(texts) + len(images):
        branches.append([_slice("columns"), *hidden_layers(schema, rows)])
    if encoded:
        branches.append([_slice("encodings"), *_on_encodings()])
    if texts:
        branches.append([_slice("ngrams"), *on_sparse(schema.target.width)])
    recipe["data"]["encoders"] = chosen
    recipe["model"] = [{"type": "concat", "branches": branches}, recipe["model"][-1]]
    return recipe | sparse_training(rows)


def sparse_recipe(rows: int, inputs: int, outputs: int) -> Recipe:
    """For samples that are the pairs of a sparse matrix."""
    model = [on_sparse(outputs)[0] | {"inputs": inputs}, "dense"]
    return {"data": {"numbers": "raw"}, "model": model} | sparse_training(rows)


def sparse_training(rows: int) -> Recipe:
    batch = 32 if rows < 2_000 else 128 if rows < 50_000 else 512
    return {
        "optimizer": {"type": "adamw", "lr": 0.005, "weight_decay": 0.2},
        "schedule": {"type": "one_cycle", "peak": 0.1},
        "training": {
            "epochs": between(3, 500 / math.ceil(0.8 * rows / batch), 30),
            "batch_size": batch,
            "folds": min(6, rows) if rows < 100_000 else 1,
            "calibrate": True,
        },
    }


def on_sparse(outputs: int) -> list[Any]:
    return [{"type": "sparse_dense", "units": 16 * between(1, outputs / 16, 4), "init": "zeros"}]


def _on_encodings() -> list[Any]:
    dropout = {"type": "dropout", "rate": 0.3}
    return [dropout, {"type": "dense", "units": 256}, "relu", dropout]


def _slice(inputs: str) -> dict[str, str]:
    return {"type": "slice", "inputs": inputs}


def _text_encoders(texts: dict[str, Array], options: DataOptions) -> dict[str, Any]:
    if texts and not options.pretrained:
        encoders.note_unused(_BY_NGRAMS)
        return {}
    lengths = {}
    for name, cells in texts.items():
        if _is_english(cells):
            lengths[name] = (
                np.array([len(text) for text in set(cells)]) / _CHARACTERS_IN_A_TOKEN + 2
            )
        else:
            notices.info(
                f"Column {quoted(name)} does not look like English, so {_BY_NGRAMS}. For an "
                "encoder of its language, set data.encoders."
            )
    if not lengths:
        return {}
    # From the best to the cheapest: an encoder, the tokens that it reads of a text, and of all.
    choices = (
        (encoders.TEXT_ENCODER, 256, 800_000),
        (encoders.QUICK_TEXT_ENCODER, 128, 1_600_000),
        (encoders.QUICK_TEXT_ENCODER, 32, 1_600_000),
    )
    for encoder, limit, most in choices:
        if sum(np.minimum(own, limit).sum() for own in lengths.values()) <= most:
            if (blueprint := encoders.fetched(encoder, _BY_NGRAMS)) is None:
                return {}
            limit = min(limit, blueprint.most_tokens)
            sizes = {name: between(32, 2 * own.max(), limit) for name, own in lengths.items()}
            return {name: {"name": encoder, "size": size} for name, size in sizes.items()}
    notices.info(
        f"There is so much in {listed(lengths)} that an encoder would take long, so {_BY_NGRAMS}. "
        "To use one anyway, set data.encoders."
    )
    return {}


def _is_english(texts: Array) -> bool:
    """Whether nearly all its letters are ASCII. A few accents do the encoder little harm."""
    sample = "".join(text[:200] for text in texts[subsample(np.arange(len(texts)), 500)])
    letters = [letter.isascii() for letter in sample if letter.isalpha()]
    return sum(letters) >= 0.8 * len(letters)


def _image_encoders(images: dict[str, Array], options: DataOptions) -> dict[str, Any]:
    typical = {n: ImageInput.typical(n, files_in(cells), options) for n, cells in images.items()}
    wanting = [
        image
        for name, image in typical.items()
        if not photos.are_many_thumbnails(image, len(set(images[name])))
    ]
    if wanting and not options.pretrained:
        encoders.note_unused(photos.FROM_SCRATCH)
        return {}
    name = encoders.IMAGE_ENCODER
    if not wanting or (blueprint := encoders.fetched(name, photos.FROM_SCRATCH)) is None:
        return {}
    sizes = {image.name: blueprint.image_size(image.shape, photos.SIDE) for image in wanting}
    return {column: {"name": name, "size": list(size)} for column, size in sizes.items()}
