"""Unlike networks for a table: the few that the default averages, and more for when there is time.

They win on different tables, so validation rows choose their weights.
"""

from typing import Any, NamedTuple

from nntrain.config import Config, Document
from nntrain.config.document import without_keys
from nntrain.data.reading.schema import Schema
from nntrain.data.training_data import TrainingData
from nntrain.recipes.base import Recipe
from nntrain.recipes.tables import hidden_layers, patience_for, steps_in_epoch, table_recipe
from nntrain.tasks import Regression

_MANY_ROWS, _MOST_ROWS = 8_000, 200_000
_MOST_STEPS_COUNTED = 50


class Mlp(NamedTuple):
    """`bins` and `epochs` are multiples of those in `table_recipe`."""

    widths: tuple[int, ...]
    activation: str = "relu"
    lr: float = 0.01
    bins: int = 1
    """0 for none."""
    epochs: float = 1
    weight_decay: float = 0.2
    decay_epochs: float | None = None
    """If given, weight decay is such that it would shrink the weights by e in this many epochs."""
    muon: bool = False
    huber: bool = False
    """Whether the Huber loss takes the place of squared error."""


_SHARP = Mlp((128, 128), lr=0.006, bins=2, epochs=0.7, decay_epochs=6)
_LINEAR = Mlp((), lr=0.02, epochs=0.7, weight_decay=1)
_FOR_FEW_ROWS = (
    Mlp((128, 64, 64), "silu", lr=0.02, epochs=0.7),
    _SHARP,
    Mlp((128, 64, 64), "silu", lr=0.02, bins=0),
    _LINEAR,
)
"""Few rows cost little, and are where a simple model may do best."""
_FOR_MANY_ROWS = _SHARP, Mlp((128, 128, 128), "silu", lr=0.02, bins=0, epochs=0.7)
_PORTFOLIO = (
    Mlp((128, 128, 64), bins=3, epochs=1.5, decay_epochs=4, huber=True),
    Mlp((128, 128, 128), "silu", lr=0.02, bins=0, epochs=2),
    Mlp((256, 256, 256), lr=0.006, bins=0, epochs=2),
    Mlp((128, 128, 128), "silu", lr=0.02, muon=True),
    _LINEAR,
    Mlp((64, 64), "silu", bins=0, epochs=2, weight_decay=1),
    Mlp((128, 128, 128), lr=0.02, bins=0, epochs=2, weight_decay=0.1, muon=True),
    Mlp((256,), weight_decay=0.5),
    Mlp((128, 128, 128), "silu", lr=0.02),
    _SHARP,
    Mlp((256, 128, 128), lr=0.005, bins=2, epochs=3, weight_decay=0.5),
    Mlp((128, 128, 128), "silu", lr=0.02, decay_epochs=2),
    Mlp((256, 256, 256), "gelu", lr=0.006, bins=0, epochs=3, weight_decay=0.3),
)


def is_plain_table(schema: Schema) -> bool:
    """Whether a sample is a row of values, with no text or image, and has one answer."""
    task = schema.target
    is_flat = len(schema.shape) == 1 and task.answers == 1
    return is_flat and not schema.texts_and_images and not task.target_is_input


def with_variants(recipe: Recipe, data: TrainingData, given: Config, fixed: list[str]) -> Recipe:
    """No variant changes the `fixed` keys. A recipe stays as it is if those name one of its layers,
    or if it is linear because pilots found the table too wide for more.
    """
    is_open = data.distinct_rows < _MOST_ROWS and bool(without_keys({"model": None}, fixed))
    if not is_open or len(recipe["model"]) == 1 or not given.data.validation:
        return recipe
    first, *others = (_settings(own, data) for own in _defaults(data.distinct_rows))
    recipe = dict(Document(recipe, settings=tuple(first.items())).completed(None).values)
    return recipe | {"ensemble": [{}, *({"settings": without_keys(own, fixed)} for own in others)]}


def more_variants(start: Config, data: TrainingData) -> list[dict[str, Any]]:
    """The settings of those that `start` does not have."""
    tried = _defaults(data.distinct_rows) if start.ensemble else ()
    may_use_huber = start.loss is not None and start.loss.type_name() == "mse"
    untried = (own for own in _PORTFOLIO if own not in tried)
    return [_settings(own._replace(huber=own.huber and may_use_huber), data) for own in untried]


def _defaults(rows: int) -> tuple[Mlp, ...]:
    return _FOR_FEW_ROWS if rows < _MANY_ROWS else _FOR_MANY_ROWS


def _settings(mlp: Mlp, data: TrainingData) -> dict[str, Any]:
    schema, rows = data.schema, data.distinct_rows
    usual = table_recipe(schema, rows)
    last = usual["model"][-1] if mlp.widths else {"type": "dense", "init": "zeros"}
    epochs, decay = round(mlp.epochs * usual["training"]["epochs"]), mlp.weight_decay
    if mlp.decay_epochs is not None:
        steps = min(steps_in_epoch(rows, usual["training"]["batch_size"]), _MOST_STEPS_COUNTED)
        decay = float(f"{1 / (mlp.lr * steps * mlp.decay_epochs):.2g}")
    settings = {
        "model": [*hidden_layers(schema, rows, mlp.widths, mlp.activation), last],
        "optimizer.lr": mlp.lr,
        "optimizer.weight_decay": decay,
        "training.epochs": epochs,
        "training.patience": patience_for(epochs),
    }
    if usual["data"]["numbers"] == "bins":
        settings["data.numbers"] = "bins" if mlp.bins else "robust"
        settings["data.bins"] = max(mlp.bins, 1) * usual["data"]["bins"]  # Dates always have bins.
    if mlp.muon:
        settings["optimizer.type"] = "muon"
    if mlp.huber and type(schema.target) is Regression:
        settings["loss"] = {"type": "huber", "delta": 0.3}
    return settings
