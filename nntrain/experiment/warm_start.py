"""Starting from a saved model's weights and preprocessing."""

from dataclasses import replace

from nntrain.core.errors import SettingError
from nntrain.core.notices import notices
from nntrain.core.options import fold_name
from nntrain.core.types import Array
from nntrain.core.wording import listed, quoted
from nntrain.data.dataset import Dataset, Schema
from nntrain.data.options import DataOptions
from nntrain.data.reading.sources import read_training, require_present
from nntrain.data.reading.tables.schema import SAVED_SETTINGS, TableSchema
from nntrain.layers.base import Part
from nntrain.model import Model


def read_like(saved: Schema, options: DataOptions) -> tuple[Schema, Dataset]:
    """Inputs are read as the saved model reads them. Its classes stay, unless some are new."""
    require_present(options.train)
    if isinstance(saved, TableSchema):
        _refuse_other_columns(saved, options)
        given = {key: value for key, value in options.reading().items() if key in SAVED_SETTINGS}
        saved = saved.model_copy(update={"reading": saved.reading.model_copy(update=given)})
    target, schema, train = saved.target, saved, None
    same_task = options.task in (None, "regression" if target.classes is None else "classification")
    if same_task and fold_name(options.target or target.name) == fold_name(target.name):
        train = saved.read(options.train, options.reading())
        if target.classes is not None and train.y.max() == target.width:
            train = None
        elif target.positive is not None and options.positive is not None:
            chosen = {"positive": target.index(options.positive, "data", "positive")}
            schema = saved.model_copy(update={"target": target.model_copy(update=chosen)})
    if train is not None and not (options.weight or options.split_by):
        return schema, train
    if isinstance(saved, TableSchema):
        options = options.model_copy(update={"target": options.target or target.name})
    own, fresh = read_training(options)
    if train is None:
        parts = {"target", "target_column", "numeric_labels"}
        schema = saved.model_copy(update={name: value for name, value in own if name in parts})
        train = schema.read(options.train, options.reading())
    return schema, replace(train, weights=fresh.weights, split_key=fresh.split_key)


def _refuse_other_columns(saved: TableSchema, options: DataOptions) -> None:
    inputs = {fold_name(column.name): column.kind for column in saved.used}
    wishes = [("ignore", name, "unused") for name in options.ignore]
    wishes += [("columns", name, kind) for name, kind in options.columns.items()]
    wishes += [("target", options.target, "unused")] if options.target else []
    for key, name, kind in wishes:
        if (has := inputs.get(fold_name(name), "unused")) != kind:
            raise SettingError(
                f"names {quoted(name)}, whose kind in the saved model is {has}. Its inputs cannot "
                "change: remove this, or train without --init-from.",
                ("data", key),
            )


def inherited_weights(source: Model, fold: int, plan: Part, same_target: bool) -> dict[str, Array]:
    """Saved arrays go to the layers at the same place, where all of a layer's shapes agree."""
    arena = source.members[fold % len(source.members)].network.arena
    saved = arena.named(arena.values)
    layers = [(name, part) for name, part, _ in plan.walk() if part.plan.params or part.plan.state]
    weights: dict[str, Array] = {}
    fresh = []
    for name, part in layers:
        wanted = {
            f"{name}.{key}": p.shape for key, p in {**part.plan.params, **part.plan.state}.items()
        }
        fits = all(key in saved and saved[key].shape == shape for key, shape in wanted.items())
        if fits and (same_target or name != layers[-1][0]):
            weights |= {key: saved[key] for key in wanted}
        else:
            fresh.append(f"{name} {part.layer.type_name()}")
    if not weights:
        message = "has no layer that fits this stack. Leave out `model` to use the saved stack."
        raise SettingError(message, ("training", "init_from"))
    if fresh and fold == 0:
        notices.warning(f"Layers that fit no saved weights start afresh: {listed(fresh)}.")
    return weights
