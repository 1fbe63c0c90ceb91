"""Deciding from a config how each text, tags or image column becomes inputs."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from nntrain.core.errors import SettingError
from nntrain.core.options import fold_name
from nntrain.core.types import Array, Engine, Shape
from nntrain.core.wording import quoted, suggest
from nntrain.data.dataset import subsample
from nntrain.data.inputs import ContentColumn, ImageInput
from nntrain.data.options import DataOptions
from nntrain.data.training_data import TrainingData
from nntrain.features.backbone import Backbone
from nntrain.features.features import Block
from nntrain.features.ngrams import Ngrams
from nntrain.features.pixels import Pixels, files_in
from nntrain.features.tags import Tags
from nntrain.features.tokens import Tokens
from nntrain.layers import Pretrained
from nntrain.pretrained import Blueprint

TAKEN_BY = {"text": "text", "image": "images"}
"""For each kind of column that can have an encoder, what that encoder's family takes."""
_MEASURED_TEXTS = 5_000


@dataclass
class Backbones:
    """The backbones of one model. Columns that name the same one share it."""

    threads: int | None
    engine: Engine
    backbones: list[Backbone] = field(default_factory=list)

    def add(self, layer: Pretrained, shape: Shape, weights: dict[str, Array]) -> int:
        for index, own in enumerate(self.backbones):
            is_alike = own.layer.layers == layer.layers and (own.takes_text or own.shape == shape)
            held = own.weights
            if is_alike and all(np.array_equal(held[name], weights[name]) for name in weights):
                return index
        self.backbones.append(Backbone(layer, shape, weights, self.threads, self.engine))
        return len(self.backbones) - 1


def encoder_blueprints(
    data: TrainingData, options: DataOptions
) -> dict[str, tuple[str, Blueprint]]:
    """For each column that `data.encoders` gives an encoder: its key there, and the checkpoint."""
    columns = {fold_name(c.name): c for c in data.schema.content_columns if c.kind in TAKEN_BY}
    found = {}
    for key, encoder in options.encoders.items():
        place = "data", "encoders", key
        if (column := columns.get(fold_name(key))) is None:
            hint = suggest(key, [own.name for own in columns.values()])
            raise SettingError(f"is no text or image column. {hint}", place)
        if encoder is None:
            continue
        blueprint = Blueprint(Pretrained(**dict(encoder)), place)
        if blueprint.family.takes != TAKEN_BY[column.kind]:
            message = f"names a network for {blueprint.family.takes}, but {quoted(key)} is a "
            raise SettingError(f"{message}{column.kind} column. Choose another.", place)
        found[column.name] = key, blueprint
    return found


def for_encoder(
    column: ContentColumn, contents: Array, blueprint: Blueprint, options: DataOptions
) -> tuple[Pixels | Tokens, Pretrained, Shape, dict[str, Array]]:
    """What reads the column for this checkpoint, and the network with its shape and weights."""
    if column.kind == "image":
        typical = ImageInput.typical(column.name, files_in(contents), options)
        image = typical.at_most(size := blueprint.image_size(typical.shape))
        layer, weights = blueprint.built(image.shape, size=size)
        return Pixels.of(image), layer, image.shape, weights
    shape = (blueprint.most_tokens,)
    length = blueprint.token_limit() or _usual_length(contents, blueprint)
    layer, weights = blueprint.built(shape, size=length)
    padding = layer.padding_token() or 0
    tokens = Tokens(
        column=column.name, tokenizer=blueprint.tokenizer, length=length, padding=padding
    )
    return tokens, layer, shape, weights


def plain_blocks(
    data: TrainingData, options: DataOptions, encoded: set[str], sparse: bool
) -> Iterator[Block]:
    """The blocks that need no encoder. `sparse` says that the stack takes n-grams as pairs."""
    first = 0
    for column in data.schema.content_columns:
        contents = data.train.contents[column.name]
        if column.kind == "tags":
            yield Block(extractor=Tags.fitted(column.name, contents))
        elif column.kind == "image" and column.name not in encoded:
            image = ImageInput.suiting(column.name, files_in(contents), options)
            yield Block(extractor=Pixels.of(image))
        elif column.kind == "text" and (sparse or column.name not in encoded):
            ngrams = Ngrams.fitted(column.name, contents, first if sparse else None)
            first += len(ngrams.vocabulary)
            yield Block(extractor=ngrams)


def _usual_length(texts: Array, blueprint: Blueprint) -> int:
    """A frozen encoder costs nothing for padding. In fine-tuning, padding costs as much as text."""
    sample = texts[subsample(np.arange(len(texts)), _MEASURED_TEXTS)]
    lengths = [len(own) for own in blueprint.tokenizer.encode_each(sample, blueprint.most_tokens)]
    wanted = max(2 * max(lengths), 64) if blueprint.layer.frozen else np.quantile(lengths, 0.99)
    return int(min(blueprint.most_tokens, 8 * np.ceil(wanted / 8)))
