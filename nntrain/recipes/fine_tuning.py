"""Defaults for a written stack that begins with `pretrained`. The usual ones would not suit it."""

from nntrain.config import Config
from nntrain.data.inputs import ImageInput
from nntrain.data.reading.images import ImageSchema
from nntrain.data.training_data import TrainingData
from nntrain.features.pixels import files_in
from nntrain.layers import Pretrained
from nntrain.model import Model
from nntrain.pretrained import Blueprint
from nntrain.recipes.base import Recipe, between
from nntrain.tasks import Language

_TOKENS_IN_A_STEP = 512


def pretrained_defaults(data: TrainingData, config: Config, source: Model | None) -> Recipe | None:
    if not config.model or not isinstance(first := config.model[0], Pretrained) or first.layers:
        return None
    recipe = training_for(first, data)
    are_files = isinstance(data.schema, ImageSchema) and "x" in data.validation.contents
    if are_files and source is None and not config.data.image_size:
        typical = ImageInput.typical("x", files_in(data.train.contents["x"]), config.data)
        if (blueprint := Blueprint(first)).family.takes == "images":
            size = typical.at_most(blueprint.image_size(typical.shape)).shape[:2]
            recipe["data"]["image_size"] = list(size)
    return recipe


def training_for(first: Pretrained, data: TrainingData) -> Recipe:
    training = {"batch_size": 32}
    if isinstance(task := data.schema.target, Language):
        training = {"batch_size": between(1, _TOKENS_IN_A_STEP / task.answers, 16), "epochs": 1}
    elif not first.frozen:
        training = {"batch_size": 16, "epochs": 4}
    return {"data": {}, "schedule": {"type": "one_cycle"}, "training": training}
