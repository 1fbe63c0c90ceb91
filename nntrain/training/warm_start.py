"""Starting from a saved model's weights."""

from collections.abc import Iterator, Mapping

from nntrain.core.errors import SettingError
from nntrain.core.notices import notices
from nntrain.core.types import Array, Shape
from nntrain.core.wording import listed
from nntrain.layers.base import Part
from nntrain.model import Member


def inherited_weights(source: Member, plan: Part, same_target: bool) -> dict[str, Array]:
    """A layer takes the saved arrays of the layer at its position, if all their shapes agree."""
    arena = source.network.arena
    saved = arena.named(arena.values)
    layers = [shapes for _, shapes in _layers_with_arrays(plan)]
    if not same_target:
        layers = layers[:-1]
    weights: dict[str, Array] = {}
    for shapes in layers:
        if all(key in saved and saved[key].shape == shape for key, shape in shapes.items()):
            weights |= {key: saved[key] for key in shapes}
    if not weights:
        message = "has no layer that fits this stack. Leave out `model` to use the saved stack."
        raise SettingError(message, ("training", "init_from"))
    return weights


def warn_of_fresh_layers(plan: Part, inherited: Mapping[str, Array]) -> None:
    fresh = [name for name, shapes in _layers_with_arrays(plan) if set(shapes) - set(inherited)]
    if fresh:
        notices.warning(f"Layers that fit no saved weights start afresh: {listed(fresh)}.")


def _layers_with_arrays(plan: Part) -> Iterator[tuple[str, dict[str, Shape]]]:
    """Each such layer's label, and the shapes of its arrays by their full names."""
    for name, part, _ in plan.walk():
        if arrays := {**part.plan.params, **part.plan.state}:
            shapes = {f"{name}.{key}": array.shape for key, array in arrays.items()}
            yield f"{name} {part.layer.type_name()}", shapes
