"""A stack that begins with `pretrained`. Frozen, that layer is run once, outside the members."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nntrain.config import Config
from nntrain.core.errors import SettingError
from nntrain.core.types import Array
from nntrain.core.wording import listed
from nntrain.data.training_data import TrainingData
from nntrain.features.choosing import TAKEN_BY, Backbones, for_encoder
from nntrain.features.features import Block, Features
from nntrain.layers import Dense, Pretrained
from nntrain.pretrained import Blueprint
from nntrain.tasks import Language

_PLACE = "model", 0
_NEEDS = {
    "images": "a folder or an array of images, or a table with an image column",
    "text": "a table with a text column",
    "language": "one text file and no target",
}


class Start(NamedTuple):
    """What a run takes over from the model that it starts from."""

    features: Features
    layer: Pretrained | None
    """The saved stack's first layer, if that is pretrained."""
    weights: Mapping[str, Array]

    def weights_for(self, layer: Pretrained, fresh: Mapping[str, Array]) -> dict[str, Array]:
        """The saved model may have fine-tuned them."""
        is_same = self.layer is not None and self.layer.checksum == layer.checksum
        saved = self.weights if is_same else {}
        fits = all(name in saved and saved[name].shape == own.shape for name, own in fresh.items())
        return {name: saved[name] for name in fresh} if fits else dict(fresh)


@dataclass(frozen=True)
class FirstLayer:
    layer: Pretrained | None = None
    """Filled in from its checkpoint."""
    is_shared: bool = False
    """Whether it became a backbone."""
    weights: Mapping[str, Array] = field(default_factory=dict)
    """Otherwise, what the members start from."""
    blocks: Sequence[Block] = ()
    """For a table, how the columns that it takes are read."""

    def keeps(self, start: Start) -> bool:
        """Whether the saved model's features are also this run's."""
        if self.layer is None or start.layer is None:
            return self.layer is start.layer
        is_same = self.layer.checksum == start.layer.checksum
        return is_same and self.is_shared and start.features.begins_stack


def first_layer(
    config: Config, data: TrainingData, backbones: Backbones, start: Start | None, in_stack: bool
) -> FirstLayer:
    """With `in_stack`, a frozen layer stays there too, if it gets all of a sample."""
    assert config.model is not None
    if not isinstance(written := config.model[0], Pretrained) or written.layers:
        return FirstLayer()
    if start is not None and start.features.begins_stack and written.frozen and not in_stack:
        saved = start.features.backbones[0].layer
        if written.checksum == saved.checksum and written.size in (None, saved.size):
            return FirstLayer(saved, is_shared=True)  # The saved model holds all that is needed.
    schema, blueprint = data.schema, Blueprint(written)
    takes = blueprint.family.takes
    columns = [own for own in schema.content_columns if TAKEN_BY.get(own.kind) == takes]
    is_language = isinstance(schema.target, Language)
    suits = is_language if takes == "language" else takes == "images" and schema.holds_images
    if not (columns or suits):
        raise SettingError(f"needs {_NEEDS[takes]}. Choose another.", (*_PLACE, "name"))
    others = [column.name for column in schema.used if column not in columns[:1]]
    if others and not written.frozen:
        raise SettingError(
            f"can be fine-tuned only on one column, but the table also has {listed(others, 6)}. "
            "Leave them out with --ignore, or keep it frozen.",
            _PLACE,
        )
    is_shared = written.frozen and not is_language and (bool(others) or not in_stack)
    blocks = []
    if columns:
        # The layer records one size, so all its columns decide that together.
        contents = np.concatenate([data.train.contents[own.name] for own in columns])
        for column in columns:
            extractor, layer, shape, weights = for_encoder(column, contents, blueprint, config.data)
            weights = start.weights_for(layer, weights) if start else weights
            backbone = backbones.add(layer, shape, weights) if is_shared else None
            blocks.append(Block(extractor=extractor, backbone=backbone))
    else:
        logits = not any(isinstance(own, Dense) for own in config.model)
        if is_language and schema.shape[0] > blueprint.most_tokens:
            message = f"is past the {blueprint.most_tokens:,} tokens that it can see. Lower it."
            raise SettingError(message, ("data", "context"))
        white = 255 if is_language else _white(data.train.x)
        layer, weights = blueprint.built(schema.shape, white=white, logits=logits)
        weights = start.weights_for(layer, weights) if start else weights
        if is_shared:
            backbones.add(layer, schema.shape, weights)
    return FirstLayer(layer, is_shared, {} if is_shared else weights, blocks)


def _white(x: Array) -> float:
    low, high = x.min(), x.max()
    if not 0 <= low <= high <= 255 or x.shape[3:] not in ((), (1,), (3,)):
        message = "needs 1 or 3 channels of pixels from 0 to 1, or from 0 to 255. Convert x."
        raise SettingError(message, _PLACE)
    return 1 if high <= 1 and x.dtype != np.uint8 else 255
