"""Making the features that a config asks for, from its training data."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nntrain.config import Config
from nntrain.core.errors import SettingError
from nntrain.core.options import fold_name
from nntrain.core.types import Array, Engine
from nntrain.core.wording import quoted, suggest
from nntrain.data.dataset import subsample
from nntrain.data.training_data import TrainingData
from nntrain.features.choosing import Backbones, encoder_blueprints, for_encoder, plain_blocks
from nntrain.features.features import Block, Features, Made
from nntrain.features.first_layer import Start, first_layer
from nntrain.features.pixels import Pixels
from nntrain.layers import Flatten, Layer, Pretrained, Slice, SparseDense
from nntrain.layers.base import Stack
from nntrain.layers.pretrained import Published
from nntrain.layers.sequence import with_each

_SCALING_VALUES = 1 << 23
_GROUPS = "columns", "encodings"
"""These come first in x, then the pixels of image columns, and n-grams last."""


@dataclass(frozen=True)
class Extracted(TrainingData):
    """Training data whose x holds features."""

    original: TrainingData
    keys: tuple[str, ...]
    """The `feature_key` of each config that is known to give these features."""
    shapes_only: bool
    features: Features
    first: Pretrained | None
    """The stack's first layer, filled in from its checkpoint."""
    weights: Mapping[str, Array]
    """That layer's weights, if the members hold it."""
    encoders: Mapping[str, Published | None]
    """`data.encoders`, with what was found out about each."""

    @property
    def as_read(self) -> TrainingData:
        return self.original

    def stack(self, written: Stack) -> Stack:
        """The layers that the members run, with what the data decides filled in."""
        if self.first is not None:
            # Features are flat, so this layer changes nothing, and the others keep their numbers.
            written = Flatten() if self.features.begins_stack else self.first, *written[1:]
        return with_each(written, self._filled) if self.schema.used else written

    def _filled(self, layer: Layer) -> Layer:
        spans = [(block.group, span) for block, span in self.features.spans()]
        if isinstance(layer, SparseDense) and "ngrams" in dict(spans):
            sizes = (len(getattr(own.extractor, "vocabulary", ())) for own in self.features.blocks)
            return layer.model_copy(update={"inputs": sum(sizes)})
        if not isinstance(layer, Slice) or layer.inputs is None:
            return layer
        own = [span for group, span in spans if group == layer.inputs]
        if layer.inputs == "columns" and (own or self.schema.inputs):
            start, stop = 0, own[-1].stop if own else -self.features.width
        elif own:
            start, stop = own[0].start, own[-1].stop
        else:
            groups = dict.fromkeys(["columns"] if self.schema.inputs else []) | dict(spans)
            message = f"slices {quoted(layer.inputs)}, which this table does not have."
            raise SettingError(f"{message} {suggest(layer.inputs, groups)}", ("model",))
        return layer.model_copy(update={"start": start, "stop": stop or None})


def extract(
    config: Config,
    data: TrainingData,
    start: Start | None = None,
    threads: int | None = None,
    engine: Engine = "fast",
    shapes_only: bool = False,
) -> Extracted:
    """With `shapes_only` no backbone runs: it stays in the stack if it can, or gives noise."""
    assert config.model is not None
    stack, options = config.model, config.data
    sparse, augments = _slices_ngrams(stack), config.training.augment.is_active()
    key = feature_key(config)
    if isinstance(data, Extracted) and key in data.keys and data.shapes_only == shapes_only:
        return data
    data, backbones = data.as_read, Backbones(threads, engine)
    first = first_layer(config, data, backbones, start, in_stack=augments or shapes_only)
    recorded: dict[str, Published | None] = dict(options.encoders)
    if start is not None and first.keeps(start):
        features, blocks = start.features, None
        _require_saved_encoders(features, options.encoders)
    else:
        blocks = list(first.blocks)
        for name, (spelled, blueprint) in encoder_blueprints(data, options).items():
            column = next(own for own in data.schema.content_columns if own.name == name)
            contents = data.train.contents[name]
            extractor, layer, shape, weights = for_encoder(column, contents, blueprint, options)
            blocks.append(Block(extractor=extractor, backbone=backbones.add(layer, shape, weights)))
            recorded[spelled] = Published(
                **{key: getattr(layer, key) for key in Published.model_fields}
            )
        encoded = {block.extractor.column for block in blocks}
        blocks += plain_blocks(data, options, encoded, sparse)
        blocks.sort(key=lambda block: _order(block.group))
        features = Features(blocks, backbones.backbones, first.is_shared)
    if blocks:
        made = [_made(features, block, data, options.memory_mb, shapes_only) for block in blocks]
        as_they_are = [block in first.blocks for block in blocks]
        fitted = map(_standardized, blocks, made, as_they_are, strict=True)
        features = replace(features, blocks=list(fitted))
        train = features.assembled(data.schema, data.train, iter(made), options.memory_mb)
    else:
        train = features.applied(data.schema, data.train, options.memory_mb, remember=True)
    if data.validation is data.train:
        validation = train
    elif shapes_only and features.backbones:
        validation = train.take(np.arange(len(data.validation)) % len(train))
    else:
        validation = features.applied(data.schema, data.validation, options.memory_mb, True)
    return Extracted(
        data.schema,
        train,
        validation,
        data.distinct_rows,
        original=data,
        keys=(key,),
        shapes_only=shapes_only,
        features=features,
        first=first.layer,
        weights=first.weights,
        encoders=recorded,
    )


def feature_key(config: Config) -> str:
    """Configs with the same key make the same features of the same rows."""
    assert config.model is not None
    stack, wanted = config.model, {"encoders", "image_size", "channels"}
    first = stack[0].spec() if isinstance(stack[0], Pretrained) else None
    settings = config.data.model_dump(mode="json", include=wanted)
    return json.dumps([settings, first, _slices_ngrams(stack), config.training.augment.is_active()])


def _require_saved_encoders(saved: Features, asked: Mapping[str, Published | None]) -> None:
    layers = {
        fold_name(block.extractor.column): saved.backbones[block.backbone].layer
        for block in saved.blocks
        if block.backbone is not None
    }
    for column, encoder in asked.items():
        layer = layers.get(fold_name(column))
        if (layer and Path(layer.name).absolute()) != (encoder and Path(encoder.name).absolute()):
            message = "is not the saved model's, and its inputs cannot change. Remove it."
            raise SettingError(message, ("data", "encoders", column))


def _order(group: str) -> int:
    if group in _GROUPS:
        return _GROUPS.index(group)
    return len(_GROUPS) + (group == "ngrams")


def _slices_ngrams(stack: Stack) -> bool:
    names = set()

    def note(layer: Layer) -> Layer:
        if isinstance(layer, Slice):
            names.add(layer.inputs)
        return layer

    with_each(stack, note)
    return "ngrams" in names


def _made(
    features: Features, block: Block, data: TrainingData, memory_mb: float, shapes_only: bool
) -> Made:
    if shapes_only and block.backbone is not None:
        noise = np.random.default_rng(0).standard_normal((64, *features.shape_of(block)))
        return noise, np.arange(len(data.train)) % len(noise)
    return features.made(block, data.train, memory_mb, remember=True)


def _standardized(block: Block, made: Made, is_raw: bool) -> Block:
    """All of a block's values get one scale, as some of an encoder's are nearly constant."""
    values, is_pixels = made[0], isinstance(block.extractor, Pixels)
    if is_raw or (block.backbone is None and not is_pixels):
        return block
    sample = values[subsample(np.arange(len(values)), max(16, _SCALING_VALUES // values[0].size))]
    center = sample.reshape(-1, sample.shape[-1]).mean(axis=0, dtype=float)
    spread = float(np.std(sample - center)) or 1.0
    return block.model_copy(update={"center": tuple(center.tolist()), "scale": 1 / spread})
