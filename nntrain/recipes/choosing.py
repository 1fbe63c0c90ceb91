"""Choosing a recipe, from start to finish."""

from collections.abc import Callable
from functools import cache

from nntrain.config import Config
from nntrain.core.errors import SettingError
from nntrain.core.notices import notices
from nntrain.core.wording import listed, quoted
from nntrain.data.dataset import Dataset, Text
from nntrain.data.options import DataOptions
from nntrain.data.reading.images import ImageSchema
from nntrain.data.reading.schema import Schema
from nntrain.data.splits import most_folds
from nntrain.data.training_data import TrainingData
from nntrain.layers import Dense, Pretrained
from nntrain.model import Model
from nntrain.recipes.amounts import log_link_loss
from nntrain.recipes.autoencoders import autoencoder_recipe
from nntrain.recipes.base import Pilots, Recipe
from nntrain.recipes.comparing import Comparison
from nntrain.recipes.contents import content_recipes
from nntrain.recipes.fine_tuning import training_for
from nntrain.recipes.flips import trained_pilot, with_harmless_flips
from nntrain.recipes.images import image_recipe
from nntrain.recipes.interactions import interacting_pairs
from nntrain.recipes.language import language_recipe
from nntrain.recipes.photos import photo_recipe, probe_recipe
from nntrain.recipes.sequences import sequence_recipe
from nntrain.recipes.table_variants import is_plain_table, with_variants
from nntrain.recipes.tables import rivals, table_recipe
from nntrain.tasks import Language

_FEWEST_VALIDATION_ROWS, _MOST_VALIDATION_ROWS = 200, 50_000
_MOST_REPEATS = 16


def choose_recipe(
    data: TrainingData,
    config: Config,
    fixed: list[str],
    source: Model | None,
    complete: Callable[[Recipe], Config],
    pilots: Pilots | None,
) -> Recipe:
    """`source` is the model that training starts from, if there is one. No variant changes
    the `fixed` keys.

    `complete` lays the user's config over a recipe. Without `pilots`, the choices that need a
    short training run keep their cautious defaults.
    """
    schema, options = data.schema, config.data

    def finished(recipe: Recipe) -> Recipe:
        if not isinstance(data.train, Text):
            _allow_for_copies(recipe, len(data.train), data.distinct_rows)
        if source is not None:
            _continue_from(source, recipe)
        _choose_validation(recipe, data.train, options)
        return recipe

    first = source and source.head.stack[0]
    if isinstance(first, Pretrained):
        return finished(training_for(first, data) | {"optimizer": {"type": "adam"}})
    if source is not None and source.features.backbones and not source.features.blocks:
        return finished(probe_recipe(data.distinct_rows))
    if schema.texts_and_images:
        candidates = [finished(own) for own in content_recipes(data, options, source)]
    else:
        make_recipe = _recipe_for(schema, source)
        candidates = [finished(make_recipe(schema, data.distinct_rows))]
        if source is None and make_recipe is table_recipe:
            candidates += map(finished, rivals(data))
    comparison = Comparison(data, complete, pilots)
    if source is None and config.loss is None and len(schema.shape) == 1:
        candidates = _with_best_link(candidates, data, comparison)
    recipe = comparison.best_of(candidates, may_skip=bool(schema.content_columns))
    kept = data.without(recipe["data"].get("columns", ()))  # Pilots may have dropped the text.
    if source is None and is_plain_table(kept.schema):
        recipe = with_variants(recipe, kept, config, fixed)
        if pilots is not None and "pairs" not in options.model_fields_set:
            recipe = _with_helpful_pairs(recipe, kept, comparison)
    if dropped := recipe["data"].get("columns"):
        notices.info(
            f"The validation score is better without {listed(dropped, 6)}. To use such a column "
            "anyway, give its kind in data.columns."
        )
    if "augment" not in recipe["training"]:
        return recipe
    pilot = cache(lambda: pilots and trained_pilot(complete(recipe), data, pilots))
    # Augmentation would make a frozen encoder run at every step, so it asks for a small network.
    is_open = source is None and not config.training.augment.is_active()
    is_open &= isinstance(schema, ImageSchema)
    if is_open and (photos := photo_recipe(data, options, pilots, pilot)):
        return finished(photos)
    return recipe if pilots is None else with_harmless_flips(recipe, complete, pilot)


def _with_best_link(
    candidates: list[Recipe], data: TrainingData, comparison: Comparison
) -> list[Recipe]:
    if (loss := log_link_loss(data)) is None:
        return candidates
    quickest = next((own for own in candidates if "columns" in own["data"]), candidates[0])
    if comparison.best_of([quickest, quickest | {"loss": loss}]) is quickest:
        return candidates
    notices.info(
        f"The target is skewed, and validates better with a log link: the {loss['type']} loss."
    )
    return [own | {"loss": loss} for own in candidates]


def _with_helpful_pairs(recipe: Recipe, data: TrainingData, comparison: Comparison) -> Recipe:
    """Where a network can learn the pattern by itself, the noise of target means only harms."""
    if not (pairs := interacting_pairs(data)):
        return recipe
    paired = recipe | {"data": recipe["data"] | {"pairs": pairs}}
    if comparison.best_of([recipe, paired]) is recipe:
        return recipe
    named = ", and ".join(f"{quoted(first)} with {quoted(second)}" for first, second in pairs)
    notices.info(f"Numbers that also count as a pair, like coordinates: {named}.")
    return paired


def _recipe_for(schema: Schema, source: Model | None) -> Callable[[Schema, int], Recipe]:
    task = schema.target
    if isinstance(task, Language):
        return language_recipe
    if task.target_is_input:
        return autoencoder_recipe
    if schema.holds_sequences and len(schema.shape) == 2:
        return sequence_recipe
    if task.answers > 1 and source is None:
        message = "is needed, as only sequences of (steps, channels) have a default for tagging."
        raise SettingError(message, ("model",))
    return image_recipe if schema.holds_images and not task.follows_layout else table_recipe


def _allow_for_copies(recipe: Recipe, rows: int, distinct: int) -> None:
    """Copies add no information, so they must not add steps, or make a rare value look common."""
    training, repeats = recipe["training"], round(rows / distinct)
    training["batch_size"] *= min(repeats, _MOST_REPEATS)
    if "min_count" in recipe["data"]:
        recipe["data"]["min_count"] *= repeats
    if repeats > 1 and distinct < _FEWEST_VALIDATION_ROWS:
        # One held-out part would look large, and hold only a handful of different samples.
        training.setdefault("folds", 5)


def _continue_from(source: Model, recipe: Recipe) -> None:
    """Use the saved stack, at a learning rate low enough to keep what it has learned."""
    first, *rest = source.head.stack
    if source.features.begins_stack:
        first = source.features.backbones[0].layer
    if isinstance(first, Pretrained):
        first = first.model_copy(update={"layers": ()})
    model = [layer.spec(exclude_defaults=True) for layer in (first, *rest)]
    network = source.members[0].network
    last = [part for part in network.plan.plan.parts if part.parameter_count()][-1]
    if type(last.layer) is Dense and last.plan.shape == network.output_shape:
        del model[int(last.name)]["units"]  # The new data may have other classes.
    recipe["model"] = model
    recipe["optimizer"]["lr"] = 0.0005 if isinstance(first, Pretrained) else 0.002
    recipe["training"]["folds"] = len(source.members)


def _choose_validation(recipe: Recipe, train: Dataset, options: DataOptions) -> None:
    training, rows = recipe["training"], len(train)
    if training.get("folds", 1) > 1:
        training["folds"] = min(training["folds"], most_folds(train, options.split))
    if not options.validation:
        training.pop("patience", None)
    if "validation" in options.model_fields_set:
        training.pop("folds", None)
    elif training.get("folds", 1) == 1:
        # With one member, validation rows are lost to training, so few are held out.
        share = min(max(0.05, _FEWEST_VALIDATION_ROWS / rows), 0.15, _MOST_VALIDATION_ROWS / rows)
        recipe["data"].setdefault("validation", float(f"{share:.2g}"))
