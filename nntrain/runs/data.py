"""Reading and splitting the rows that a config names, for training and for later evaluation."""

import json

import numpy as np

from nntrain.config import Config
from nntrain.config.plugins import Plugins
from nntrain.core.errors import SettingError
from nntrain.data.options import Source
from nntrain.data.reading.schema import Schema
from nntrain.data.reading.text import is_language
from nntrain.data.splits import Fold
from nntrain.data.training_data import TrainingData
from nntrain.layers import Pretrained
from nntrain.model import load
from nntrain.pretrained import Blueprint


def read_data(config: Config, plugins: Plugins = (), like: Schema | None = None) -> TrainingData:
    """`like` is the schema of the model that `init_from` names, if that is loaded already."""
    if like is None and (start := config.training.init_from) is not None:
        like = load(start, plugins, engine="numpy").schema
    options = config.data
    if like is None and (first := _pretrained(config)) and is_language(options):
        tokenizer = Blueprint(first).checkpoint.path("tokenizer.json")
        if options.tokenizer is not None:
            raise SettingError("comes with the pretrained model. Remove it.", ("data", "tokenizer"))
        options = options.model_copy(update={"tokenizer": tokenizer})
    return TrainingData.read(options, _keeps_constant_columns(config), like, _padding(config))


def data_key(config: Config) -> str:
    """A key that is the same for all configs that read the same rows."""
    validation = config.data.validation
    source = validation.spec() if isinstance(validation, Source) else None
    start = str(config.training.init_from)
    first = _pretrained(config)
    stack = _keeps_constant_columns(config), _padding(config), first and first.name
    return json.dumps([config.data.what_is_read(), source, stack, start])


def folds_of(config: Config, data: TrainingData) -> list[Fold]:
    return data.folds(config.data, config.training.folds, config.training.seed)


def with_repeats(folds: list[Fold], config: Config, data: TrainingData) -> list[Fold]:
    """With a split by time, each fold is followed by one that repeats its training on all rows."""
    if not config.data.refits:
        return folds
    rows = np.arange(len(data.train))
    return folds + [Fold(rows, rows[:0], first) for first in range(len(folds))]


def _keeps_constant_columns(config: Config) -> bool:
    return config.data.numbers in ("shared", "raw") or config.reads_by_position()


def _pretrained(config: Config) -> Pretrained | None:
    return config.model[0] if config.model and isinstance(config.model[0], Pretrained) else None


def _padding(config: Config) -> int | None:
    return config.model[0].padding_token() if config.model else None
