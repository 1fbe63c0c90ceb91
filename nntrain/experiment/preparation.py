"""Filling in what a config leaves to its data, and refusing what cannot work."""

from typing import Any

import numpy as np

from nntrain.config import Config, Document
from nntrain.config.plugins import Plugins
from nntrain.core.errors import SettingError
from nntrain.core.types import Array
from nntrain.core.wording import counted, spell_shape
from nntrain.data.encoding.base import Encoder, Scaler
from nntrain.data.encoding.columns import ColumnEncoder
from nntrain.data.options import DataOptions
from nntrain.data.reading.images import ImageSchema
from nntrain.data.reading.tables.schema import Column, TableSchema
from nntrain.experiment.data import Data, takes_grid
from nntrain.experiment.experiment import Experiment
from nntrain.experiment.warm_start import inherited_weights
from nntrain.layers import Flatten
from nntrain.model import load
from nntrain.network import planning
from nntrain.network.head import Head
from nntrain.recipes import Recipe, choose_recipe

_METRIC_CLASSES = {"loss": None, "rmse": 0, "mae": 0, "roc_auc": 2, "average_precision": 2}


def prepare(
    document: Document,
    plugins: Plugins = (),
    data: Data | None = None,
    recipe: Recipe | None = None,
) -> Experiment:
    """`data` saves reading it again, and `recipe` takes the place of the one chosen from it."""
    config = document.validate(plugins, data_exists=data is None)
    with document.locating():
        source = (
            None if config.training.init_from is None else load(config.training.init_from, plugins)
        )
        data = data or Data.read(config, plugins)
        if config.model is None:
            recipe = recipe or choose_recipe(data.schema, data.train, config.data, source)
            config = document.validate(plugins, recipe, data_exists=False)
        assert config.model is not None
        target = data.schema.target
        options = config.data.model_copy(update=_inferred(config, data))
        folds = data.folds(config)
        if source is None:
            encoders = [_fit_encoder(data, fold.train, options) for fold in folds]
        else:
            encoders = [source.members[k % len(source.members)].encoder for k in range(len(folds))]
        classes = target.classes is not None
        head = Head.fitted(config.model, config.loss, encoders[0].shape, target.width, classes)
        config = config.model_copy(update={"data": options, "model": head.stack, "loss": head.loss})
        inherited = [
            inherited_weights(
                source,
                fold,
                planning.plan_stack(head.stack, encoder.shape),
                source.schema.target.same_as(target),
            )
            for fold, encoder in enumerate(encoders)
            if source is not None
        ]
        experiment = Experiment(config, recipe, data, folds, encoders, head, source, inherited)
        _check(experiment)
    return experiment


def _inferred(config: Config, data: Data) -> dict[str, Any]:
    target, x, stack = data.schema.target, data.train.x, config.model or (Flatten(),)
    pixels = x.dtype == np.uint8 or (x.ndim == 3 and x.shape[-1] > 16) or takes_grid(stack)
    numbers = "raw" if stack[0].index_limit() else "shared" if pixels else "standard"
    positive = None if target.positive is None else (target.classes or ())[target.positive]
    shape = data.schema.shape
    image = {"image_size": shape[:2], "channels": shape[-1]}
    return {
        **(image if isinstance(data.schema, ImageSchema) else {}),
        "task": "regression" if target.classes is None else "classification",
        "numbers": config.data.numbers or numbers,
        "positive": positive or config.data.positive,
    }


def _fit_encoder(data: Data, rows: Array, options: DataOptions) -> Encoder:
    x = data.train.x
    if isinstance(data.schema, TableSchema):
        return ColumnEncoder.fit(data.schema.used, data.train, rows, options)
    if options.numbers != "bins":
        return Scaler.fit(x, rows, options.numbers or "standard")
    if x.ndim != 2:
        raise SettingError("can be bins only for flat rows. Use standard.", ("data", "numbers"))
    return ColumnEncoder.fit(
        [Column(name="", kind="number")] * x.shape[1], data.train, rows, options
    )


def _check(experiment: Experiment) -> None:
    config, target, train = experiment.config, experiment.data.schema.target, experiment.data.train
    if not any(part.plan.params and not frozen for _, part, frozen in experiment.plan.walk()):
        raise SettingError('has nothing to train. Add "dense", or unfreeze a layer.', ("model",))
    planning.require_memory(experiment.memory(), experiment.plan, experiment.batch_rows)
    experiment.class_weights(slice(None))
    classes = 0 if target.classes is None else target.width
    found = counted(classes, "class") if classes else "numbers"
    needed = _METRIC_CLASSES.get(config.training.monitor, classes or -1)
    if needed not in (None, classes):
        raise SettingError(
            f'does not suit a target of {found}. Use "loss".', ("training", "monitor")
        )
    if config.training.threshold is not None and classes != 2:
        message = f"needs two classes, but the target has {found}. Remove it."
        raise SettingError(message, ("training", "threshold"))
    if config.data.positive is not None and not classes:
        message = "needs classes, but the task is regression. Remove it."
        raise SettingError(message, ("data", "positive"))
    if config.training.augment.is_active() and len(experiment.image_shape) not in (2, 3):
        message = f"needs images, but samples are {spell_shape(experiment.image_shape)}. Remove it."
        raise SettingError(message, ("training", "augment"))
    last = experiment.head.stack[-1]
    if not classes and not last.bounds[0] <= train.y.min() <= train.y.max() <= last.bounds[1]:
        raise SettingError(
            f"{last.type_name()} gives only values from {last.bounds[0]} to {last.bounds[1]}, but "
            f"the target runs from {train.y.min():g} to {train.y.max():g}. Remove it.",
            ("model", len(experiment.head.stack) - 1),
        )
    if train.weights is not None:
        parts = (rows for fold in experiment.folds for rows in (fold.train, fold.validation))
        if experiment.data.validation is not train:
            parts = (fold.train for fold in experiment.folds)
        if not all(train.weights[rows].any() for rows in parts if len(rows)):
            message = "is 0 for all the training or validation rows. Delete the rows of weight 0."
            raise SettingError(message, ("data", "weight"))
