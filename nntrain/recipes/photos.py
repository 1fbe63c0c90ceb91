"""The recipe for a folder of photos: a frozen encoder, under an ensemble of small classifiers.

Whether the encoder suits the images, and at which size, is tried on a sample of the training rows.
"""

from collections.abc import Callable

import numpy as np

from nntrain.core.notices import notices
from nntrain.core.types import Array
from nntrain.data.dataset import Dataset, subsample
from nntrain.data.inputs import ImageInput
from nntrain.data.options import DataOptions
from nntrain.data.reading.images import ImageSchema
from nntrain.data.training_data import TrainingData
from nntrain.features.backbone import Backbone
from nntrain.features.pixels import files_in
from nntrain.pretrained import Blueprint
from nntrain.recipes import encoders
from nntrain.recipes.base import Pilot, Pilots, Recipe, between

SIDE, _SMALL_SIDE, _LARGE_SIDE = 168, 126, 224
_FEW_IMAGES, _MANY_IMAGES = 600, 3_000
_THUMBNAIL_PIXELS, _ENOUGH_THUMBNAILS = 48 * 48, 15_000
_TRIED_IMAGES = 400
_NEARLY_PERFECT = 0.93
FROM_SCRATCH = "the images are learned from scratch"


def are_many_thumbnails(image: ImageInput, rows: int) -> bool:
    """A small network learns such images as well as an encoder does, and far sooner."""
    return image.shape[0] * image.shape[1] <= _THUMBNAIL_PIXELS and rows >= _ENOUGH_THUMBNAILS


def photo_recipe(
    data: TrainingData,
    options: DataOptions,
    pilots: Pilots | None,
    pilot: Callable[[], Pilot | None],
) -> Recipe | None:
    """None if the images are better learned from scratch, as `pilot` does briefly."""
    typical = ImageInput.typical("x", files_in(data.train.contents["x"]), options)
    rows = data.distinct_rows
    if are_many_thumbnails(typical, rows) or "x" not in data.validation.contents:
        return None  # Validation images that came as an array cannot be read at another size.
    if not options.pretrained:
        encoders.note_unused(FROM_SCRATCH)
        return None
    if (blueprint := encoders.fetched(encoders.IMAGE_ENCODER, FROM_SCRATCH)) is None:
        return None
    side = SIDE
    if pilots is not None:
        notices.info(f"Trying {encoders.IMAGE_ENCODER} on up to {_TRIED_IMAGES} of the images.")
        probe = _Probe(data, options, blueprint, typical, pilots)
        side, right = _best_side(probe, rows, typical)
        if right.mean() < _NEARLY_PERFECT and (rival := pilot()) and _beats(rival, right):
            notices.info(f"A small network of their own does better, so {FROM_SCRATCH}.")
            return None
    size = blueprint.image_size(typical.shape, side)
    first = {"type": "pretrained", "name": encoders.IMAGE_ENCODER, "size": list(size)}
    recipe = probe_recipe(rows)
    recipe["data"]["image_size"] = list(typical.at_most(size).shape[:2])
    recipe["model"].insert(0, first)
    return recipe


def probe_recipe(rows: int) -> Recipe:
    """For the layers after a frozen encoder."""
    return {
        "data": {},
        "model": [
            {"type": "dropout", "rate": 0.4},
            {"type": "dense", "units": 384},
            "gelu",
            {"type": "dropout", "rate": 0.5},
            {"type": "dense", "init": "zeros"},
        ],
        "loss": {"type": "cross_entropy", "label_smoothing": 0.1},
        "optimizer": {"type": "adamw", "lr": 0.001, "weight_decay": 0.5},
        "schedule": {"type": "one_cycle", "peak": 0.1},
        "training": {
            "epochs": between(10, 100_000 / rows, 40),
            "batch_size": 32 if rows < 2_000 else 128,
            "folds": min(6, rows),
            "calibrate": True,
        },
    }


class _Probe:
    """Ridge regression on the encoder's features, which needs no training loop."""

    def __init__(
        self,
        data: TrainingData,
        options: DataOptions,
        blueprint: Blueprint,
        typical: ImageInput,
        pilots: Pilots,
    ) -> None:
        self.data, self.options, self.blueprint = data, options, blueprint
        self.typical, self.pilots = typical, pilots
        rows = np.arange(len(data.train))
        if data.train.groups is not None:  # A copy would give its original away.
            rows = np.unique(data.train.groups, return_index=True)[1]
        self.sample: Dataset = data.train.take(subsample(rows, _TRIED_IMAGES))

    def right_answers(self, side: int) -> Array:
        """Whether each image is classified rightly, by a model of all the others."""
        schema = self.data.schema
        assert isinstance(schema, ImageSchema)
        size = self.blueprint.image_size(self.typical.shape, side)
        if self.options.image_size is None:
            schema = schema.with_size(self.typical.at_most(size).shape[:2])
        layer, weights = self.blueprint.built(schema.shape, size)
        backbone = Backbone(layer, schema.shape, weights, self.pilots.threads, self.pilots.engine)
        x = backbone.encode(schema.decoded(self.sample).x, remember=True).astype(float)
        x -= x.mean(axis=0)
        kernel = x @ x.T / max(np.mean(x**2) * x.shape[1], 1e-30) + 1
        inverse = np.linalg.inv(kernel + 0.3 * np.eye(len(x)))
        targets = self.sample.y[:, None] == np.unique(self.sample.y)
        left_out = targets - inverse @ targets / np.diag(inverse)[:, None]
        return np.asarray(left_out.argmax(axis=1) == targets.argmax(axis=1))


def _best_side(probe: _Probe, rows: int, typical: ImageInput) -> tuple[int, Array]:
    """Many images get a smaller size if it costs nothing, and few a larger one if it helps."""
    right = probe.right_answers(SIDE)
    if rows > _MANY_IMAGES and not _is_better(right, small := probe.right_answers(_SMALL_SIDE)):
        return _SMALL_SIDE, small
    has_more_detail = typical.shape[0] * typical.shape[1] > SIDE**2
    may_gain = rows <= _FEW_IMAGES and has_more_detail and right.mean() < _NEARLY_PERFECT
    if may_gain and _is_better(large := probe.right_answers(_LARGE_SIDE), right):
        return _LARGE_SIDE, large
    return SIDE, right


def _is_better(one: Array, other: Array) -> bool:
    """By more than the standard error of their difference."""
    return bool(one.sum() - other.sum() > np.sqrt(np.sum(one != other)))


def _beats(rival: Pilot, right: Array) -> bool:
    x, y = rival.held_out.x, rival.held_out.y
    own = rival.model.results(x, y).predicted == y
    noise = np.sqrt(own.var() / len(own) + right.var() / len(right))
    return bool(own.mean() > right.mean() + noise)
