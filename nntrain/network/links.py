"""Recognising a layer that turns logits into probabilities, whatever it is called."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from nntrain.core.blame import defined_at
from nntrain.core.errors import InputError, PluginError
from nntrain.core.types import Shape
from nntrain.layers import Layer, LogSoftmax, Sequence, Sigmoid, Softmax
from nntrain.layers.base import Part
from nntrain.network.network import Network
from nntrain.network.samples import distinct_values

Link = Literal["softmax", "log_softmax", "sigmoid"]

BUILT_IN_LINKS: dict[type[Layer], Link] = {
    Softmax: "softmax",
    LogSoftmax: "log_softmax",
    Sigmoid: "sigmoid",
}


def from_the_end(part: Part) -> Iterator[Part]:
    """The layers in a row within `part`, the last one first."""
    if isinstance(part.layer, Sequence) and part.layer.is_built_in():
        for inner in reversed(part.plan.parts):
            yield from from_the_end(inner)
    else:
        yield part


def link_of(layer: Layer, shape: Shape) -> Link | None:
    """A user's layer is judged by what it gives for small and for large inputs of this shape."""
    if isinstance(layer, Sequence) and layer.is_built_in():
        return link_of(layer.layers[-1], shape)
    if layer.is_built_in():
        return BUILT_IN_LINKS.get(type(layer))
    x = distinct_values((8, *shape), np.random.default_rng(0))
    try:
        network = Network(layer, shape, dtype="float64", engine="numpy")
        with np.errstate(all="ignore"):
            small, large, fewer = (network.forward(rows) for rows in (x, 30 * x, x[:3]))
    except InputError, PluginError:  # It needs other inputs, or training will report the error.
        return None
    y = np.concatenate([small, large])
    y = y[np.isfinite(y).reshape(len(y), -1).all(axis=1)]
    if y.ndim < 2 or not len(y) or y.min() < 0 or y.max() > 1 + 1e-6:
        return None
    if y.shape[-1] > 1 and np.allclose(y.sum(axis=-1), 1, atol=0.05):
        return "softmax"
    if any(np.allclose(small.sum(axis), 1) for axis in (0, None)) and not np.allclose(
        fewer, small[:3]
    ):
        raise PluginError(
            f"{defined_at(type(layer))}: {layer.type_name()} sums to 1 over the batch, so each "
            "sample's answer depends on the others. Sum with axis=-1, keepdims=True."
        )
    spans_the_range = y.min() < 0.1 and y.max() > 0.9
    return "sigmoid" if spans_the_range or layer.bounds == (0, 1) else None
