"""Reading and splitting the rows that a config names, for training and for later evaluation."""

import json

from nntrain.config import Config
from nntrain.config.plugins import Plugins
from nntrain.data.options import Source
from nntrain.data.splits import Fold
from nntrain.data.training_data import TrainingData
from nntrain.model import load


def read_data(config: Config, plugins: Plugins = ()) -> TrainingData:
    start = config.training.init_from
    like = None if start is None else load(start, plugins, engine="numpy").schema
    return TrainingData.read(config.data, _keeps_constant_columns(config), like, _padding(config))


def data_key(config: Config) -> str:
    """A key that is the same for all configs that read the same rows."""
    validation = config.data.validation
    source = validation.spec() if isinstance(validation, Source) else None
    start = str(config.training.init_from)
    stack = _keeps_constant_columns(config), _padding(config)
    return json.dumps([config.data.what_is_read(), source, stack, start])


def folds_of(config: Config, data: TrainingData) -> list[Fold]:
    return data.folds(config.data, config.training.folds, config.training.seed)


def _keeps_constant_columns(config: Config) -> bool:
    return config.data.numbers in ("shared", "raw") or config.reads_by_position()


def _padding(config: Config) -> int | None:
    return config.model[0].padding_token() if config.model else None
