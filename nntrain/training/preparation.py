"""From a config to an experiment: read the data, choose any recipe, fill in defaults, and check."""

import json
from dataclasses import replace
from functools import partial

from nntrain.config import Config, Document
from nntrain.config.document import without_keys
from nntrain.config.plugins import Plugins
from nntrain.config.sections import Variant
from nntrain.core.errors import InputError, SettingError
from nntrain.core.machine import thread_count
from nntrain.core.notices import collecting, notices
from nntrain.core.options import height_and_width
from nntrain.core.types import Engine
from nntrain.core.wording import listed
from nntrain.data.encoding.base import Encoder
from nntrain.data.encoding.scaler import Scaler
from nntrain.data.options import ENCODING_KEYS
from nntrain.data.reading.images import ImageSchema
from nntrain.data.splits import Fold
from nntrain.data.training_data import TrainingData
from nntrain.engine.threads import single_threaded_blas
from nntrain.features import Extracted, extract
from nntrain.features.first_layer import Start
from nntrain.features.fitting import feature_key
from nntrain.layers import Embedding, Pretrained
from nntrain.layers.base import Stack
from nntrain.losses import LogLinkLoss
from nntrain.model import Model, load
from nntrain.model.trends import Trends
from nntrain.network import planning
from nntrain.recipes import Pilot, Pilots, Recipe, pretrained_defaults
from nntrain.runs.data import data_key, folds_of, read_data, with_repeats
from nntrain.tasks import Language
from nntrain.training.checks import check_experiment
from nntrain.training.experiment import Experiment
from nntrain.training.jobs import local_threads
from nntrain.training.observers import Supervisor
from nntrain.training.trainer import DivergedError, Trainer
from nntrain.training.trend_fitting import with_trends
from nntrain.training.warm_start import inherited_weights, warn_of_fresh_layers

_ENCODING = tuple(f"data.{key}" for key in ENCODING_KEYS)
_PILOT_THREADS = 2
"""Rounding depends on the thread count, so it is fixed: a recipe must not depend on the machine."""
_FITTING_BYTES = 1 << 28
"""Each fold that is being fitted copies rows, so large data has fewer at once."""


def prepare(
    document: Document,
    plugins: Plugins = (),
    data: TrainingData | None = None,
    pilots: bool = False,
    engine: Engine = "fast",
    threads: int | None = None,
    shapes_only: bool = False,
) -> Experiment:
    """`data` saves reading the rows again. With `pilots`, choosing a recipe may train briefly.

    With `shapes_only`, the experiment is not for training, and so no frozen encoder need run.
    """

    def complete(recipe: Recipe) -> Config:
        return document.validate(plugins, recipe, data_exists=False)

    config = document.validate(plugins, data_exists=data is None)
    with document.locating():
        start = config.training.init_from
        source = None if start is None else load(start, plugins, threads, engine)
        if source is not None and (
            unused := [key for key, _ in document.settings if key in _ENCODING]
        ):
            notices.warning(f"The saved model's encoding stays, so {listed(unused)} has no effect.")
        if source is not None and len(source.variants) > 1:
            notices.info("Of the saved ensemble, training starts from the first variant alone.")
            source = source.first_variant()
        if source is not None and config.ensemble:
            index = min(source.members[0].variant, len(config.ensemble) - 1)
            notices.info(f"With init_from, only ensemble[{index}] is trained.")
            own = _variant_document(document, None, config.ensemble[index])
            document = replace(own, label=document.label, lines=document.lines)
            config = document.validate(plugins, data_exists=False)
        data = data or read_data(config, plugins, source.schema if source else None)
        recipe: Recipe | None
        if config.model is None:
            from nntrain.recipes.choosing import choose_recipe  # A written stack needs no recipes.

            train_pilot = partial(_train_pilot, data.as_read, source, threads, engine)
            piloting = Pilots(train_pilot, threads, engine) if pilots else None
            fixed = document.fixed_keys()
            recipe = choose_recipe(data.as_read, config, fixed, source, complete, piloting)
        else:
            recipe = pretrained_defaults(data.as_read, config, source)
        if recipe is not None:
            config = complete(recipe)
        if source is None and not _is_read_as_asked(data, config):
            # Resuming will read it in this way, and must find the same folds.
            with collecting():  # The notices have been given once.
                data = read_data(config, plugins)
        data = extract(config, data, _start_of(source), threads, engine, shapes_only)
        experiment = _build(config, recipe, data, source, engine, threads)
        if config.ensemble:
            experiment = _with_variants(experiment, document, plugins, threads)
    if source is not None:
        warn_of_fresh_layers(experiment.plan, {**data.weights, **experiment.inherited[0]})
    return experiment


def combination_key(config: Config) -> str:
    """Configs with the same key have the same inputs, folds and decision rule, and so can be one
    ensemble.
    """
    training = config.training.model_dump(include={"folds", "seed", "calibrate", "threshold"})
    validation = config.data.model_dump(mode="json", include={"validation", "test"})
    return json.dumps([data_key(config), feature_key(config), training, validation])


def _with_variants(
    base: Experiment, document: Document, plugins: Plugins, threads: int | None
) -> Experiment:
    if isinstance(base.task, Language):
        raise SettingError("does not suit language, which has one network.", ("ensemble",))
    shared = document.validate(plugins, base.recipe, data_exists=False)
    key = combination_key(shared)
    variants, written = [], []
    for index, variant in enumerate(base.config.ensemble):
        own = _variant_document(document, base.recipe, variant)
        try:
            config = own.validate(plugins, data_exists=False)
            if config.model is None or config.ensemble:
                raise InputError("It needs a model, and can hold no ensemble of its own.")
            if combination_key(config) != key:
                raise InputError(
                    f"It changes {listed(config.changes_from(shared), 8)}, but variants must share "
                    "their data, features, folds, seed and decision rule. Set those outside the "
                    "ensemble."
                )
            if own.settings:
                variants.append(_build(config, None, base.data, base.source, base.engine, threads))
            else:
                variants.append(
                    replace(base, config=base.config.model_copy(update={"ensemble": ()}))
                )
        except InputError as error:
            raise SettingError(f"cannot be trained: {error}", ("ensemble", index)) from error
        settings = variants[-1].config.changes_from(base.config)
        written.append(variant.model_copy(update={"settings": settings}))
    config = base.config.model_copy(update={"ensemble": tuple(written)})
    return replace(base, config=config, ensemble=variants)


def _variant_document(document: Document, recipe: Recipe | None, variant: Variant) -> Document:
    """`--set` overrides a variant too, unless it names one layer of the config's own stack."""
    given = {key: own for key, own in document.settings if not key.startswith(("model.", "model["))}
    unrelated = without_keys(given, variant.settings)
    overriding = [(key, own) for key, own in given.items() if key not in unrelated]
    changed = document.completed(recipe).variant(variant.settings)
    return replace(changed, settings=(*changed.settings, *overriding))


def _build(
    config: Config,
    recipe: Recipe | None,
    data: Extracted,
    source: Model | None,
    engine: Engine,
    threads: int | None,
    only: Fold | None = None,
) -> Experiment:
    """`only` takes the place of the config's folds."""
    assert config.model is not None
    schema, task = data.schema, data.schema.target
    stack, features = data.stack(config.model), data.features
    numbers = config.data.numbers or _default_scaling(config, data.as_read)
    found = {**schema.settings(), "numbers": numbers, "encoders": data.encoders}
    options = config.data.model_copy(update=found)
    folds = with_repeats(folds_of(config, data), config, data) if only is None else [only]
    loss = config.loss
    if loss is None and source and any(source.head.log_links) and source.task.same_target(task):
        loss = source.head.loss
    follows_trends = task.extrapolates and config.training.calibrate and not options.legacy
    follows_trends &= numbers not in ("shared", "raw") and not isinstance(loss, LogLinkLoss)
    plain = data.train
    if features.blocks:  # Only a table's own columns are left to encode.
        plain = replace(plain, x=plain.x[:, : len(schema.inputs)])
    needs_encoding = bool(schema.inputs) if features.blocks else data.first is None

    @single_threaded_blas()
    def fit(index: int, fold: Fold) -> tuple[Encoder, Trends | None]:
        if not needs_encoding:
            return Scaler.fit(data.train.x, fold.train, "raw"), None
        if source is None:
            encoder = schema.fit_encoder(plain, fold.train, options)
        else:
            encoder = source.member_for(index).encoder.unclipped().copying(0)
            encoder = encoder.for_training(plain, fold.train, task)
        trends = None
        if follows_trends:
            encoder, trends = with_trends(encoder, plain, fold.train)
        return encoder.copying(features.width), trends

    at_once = min(thread_count(threads), len(folds), _FITTING_BYTES // (plain.x.nbytes or 1))
    with local_threads(max(1, at_once)) as workers:
        encoders, trends = zip(*workers.executor.map(fit, range(len(folds)), folds), strict=True)
    head = task.fit_head(_with_tokens(stack, data), loss, encoders[0].shape)
    head.require_tokens(data.train.x)
    head.require_tokens(data.validation.x)
    model = _as_written(config.model, stack, head.stack, data.first)
    config = config.model_copy(update={"data": options, "model": model, "loss": head.loss})
    data = replace(data, keys=(data.keys[0], feature_key(config)))
    inherited = []
    if source is not None:
        for fold, encoder in enumerate(encoders):
            plan = planning.plan_stack(head.stack, encoder.shape)
            same_target = source.has_outputs_for(task, head)
            inherited.append(inherited_weights(source.member_for(fold), plan, same_target))
    experiment = Experiment(
        config, recipe, data, folds, encoders, trends, head, engine, source, inherited
    )
    check_experiment(experiment)
    return experiment


def _start_of(source: Model | None) -> Start | None:
    if source is None:
        return None
    first, arena = source.head.stack[0], source.members[0].network.arena
    if source.features.begins_stack:
        backbone = source.features.backbones[0]
        return Start(source.features, backbone.layer, backbone.weights)
    layer = first if isinstance(first, Pretrained) else None
    return Start(source.features, layer, arena.named(arena.values))


def _as_written(written: Stack, built: Stack, fitted: Stack, first: Pretrained | None) -> Stack:
    """The config keeps the sizes that the task decided, but not what the features did."""
    stack = [
        layer if layer != with_features else with_units
        for layer, with_features, with_units in zip(written, built, fitted, strict=True)
    ]
    if first is not None:
        stack[0] = first.model_copy(update={"layers": ()})
    return tuple(stack)


def _with_tokens(stack: Stack, data: TrainingData) -> Stack:
    """Fill in a first embedding's `tokens`."""
    if not isinstance(first := stack[0], Embedding) or first.tokens is not None:
        return stack
    tokens = max(data.schema.token_count(rows) for rows in (data.train, data.validation))
    tokens = min(max(tokens, (first.padding or 0) + 1), first.index_limit())
    return first.model_copy(update={"tokens": tokens}), *stack[1:]


def _dropped(data: TrainingData, config: Config) -> set[str]:
    """The columns that were read, but that a recipe has since found not to help."""
    kinds = config.data.columns
    return {own.name for own in data.schema.content_columns if kinds.get(own.name) == "unused"}


def _is_read_as_asked(data: TrainingData, config: Config) -> bool:
    size = config.data.image_size
    if isinstance(data.schema, ImageSchema) and size is not None:
        return data.schema.shape[:2] == height_and_width(size)
    return not _dropped(data, config)


def _train_pilot(
    data: TrainingData,
    source: Model | None,
    threads: int | None,
    engine: Engine,
    config: Config,
    fold: Fold,
    chooses_epoch: bool,
) -> Pilot | None:
    data = data.without(_dropped(data, config))
    extracted = extract(config, data, _start_of(source), threads, engine)
    rows = fold if chooses_epoch else Fold(fold.train, fold.train[:0])
    pilot = _build(config, None, extracted, source, engine, threads, rows)
    try:
        weights = Trainer(pilot, 0, _PILOT_THREADS).run(Supervisor()).best
    except DivergedError:
        return None
    model = pilot.model([pilot.member(0, _PILOT_THREADS, weights)])
    return Pilot(model, extracted.validation.take(fold.validation))


def _default_scaling(config: Config, data: TrainingData) -> str:
    """The default for `data.numbers`: tokens stay as they are, and pixels are all scaled alike."""
    if config.model and config.model[0].index_limit():
        return "raw"
    x = data.train.x
    pixels = x.dtype == "uint8" or (
        x.ndim == 3 and x.shape[-1] > 16 and not data.schema.holds_sequences
    )
    return "shared" if pixels or config.reads_by_position() else "standard"
