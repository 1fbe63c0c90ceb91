"""What to try, in order, when there is time for more than the default."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from nntrain.config import Config
from nntrain.data.inputs import ImageInput
from nntrain.data.training_data import TrainingData
from nntrain.features.pixels import files_in
from nntrain.layers import Pretrained
from nntrain.layers.pretrained import Published
from nntrain.recipes import encoders
from nntrain.recipes.table_variants import is_plain_table, more_variants

_PATCH, _LARGE_SIDE = 14, 224


class Entry(NamedTuple):
    settings: Mapping[str, Any]
    encoding_cost: float = 0.0
    """If it needs other features: how many times as long as the start's they take to make."""


def portfolio(start: Config, data: TrainingData, is_recipe: bool) -> list[Entry]:
    """`is_recipe` says that the stack is a default one, so that others may take its place."""
    if is_recipe and is_plain_table(data.schema):
        return list(map(Entry, more_variants(start, data)))
    longer = Entry({"training.epochs": 3 * start.training.epochs})
    return [*_better_features(start, data), longer] if is_recipe else [longer]


def fetch_encoders(config: Config) -> bool:
    """Return whether all that `config` names can be had."""
    names = {own.name for own in _encoders(config).values()}
    return all(encoders.fetched(name, "the smaller one stays") for name in names)


def _encoders(config: Config) -> dict[str | None, Published]:
    """By column, with None for a first layer."""
    if config.model and isinstance(first := config.model[0], Pretrained):
        return {None: first}
    return {column: own for column, own in config.data.encoders.items() if own is not None}


def _better_features(start: Config, data: TrainingData) -> Iterator[Entry]:
    """From the cheapest: larger images, larger encoders, and both."""
    current, costs = _encoders(start), set()
    for larger_encoder, larger_images in ((False, True), (True, False), (True, True)):
        chosen: dict[str | None, dict[str, Any]] = {}
        cost = 1.0
        for column, own in current.items():
            name, factor, size = own.name, 1.0, own.size
            if larger_encoder:
                name, factor = encoders.LARGER.get(own.name, (name, factor))
            if isinstance(size, tuple):
                zoom = max(1, _LARGE_SIDE / math.sqrt(math.prod(size))) if larger_images else 1
                height, width = (_PATCH * round(zoom * side / _PATCH) for side in size)
                factor, size = factor * height * width / math.prod(size), (height, width)
            chosen[column], cost = {"name": name, "size": size}, max(cost, factor)
        if cost < 1.2 or cost in costs:
            continue
        costs.add(cost)
        if None not in chosen:
            yield Entry({"data.encoders": chosen}, cost)
            continue
        typical = ImageInput.typical(
            "x",
            files_in(data.train.contents["x"]),
            start.data.model_copy(update={"image_size": None}),
        )
        held = list(typical.at_most(chosen[None]["size"]).shape[:2])
        yield Entry(
            {"model.0": {"type": "pretrained", **chosen[None]}, "data.image_size": held}, cost
        )
