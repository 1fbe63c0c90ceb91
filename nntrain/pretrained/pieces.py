"""Layers together with their weights, from which the families put their networks together."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nntrain import layers
from nntrain.core.errors import InputError
from nntrain.core.types import Array
from nntrain.core.wording import quoted
from nntrain.pretrained.checkpoint import Checkpoint

_ACTIVATIONS = {
    "gelu": layers.GELU(exact=True),
    "gelu_new": layers.GELU(),
    "gelu_pytorch_tanh": layers.GELU(),
    "relu": layers.ReLU(),
}


class Piece(NamedTuple):
    layer: layers.Layer
    weights: Mapping[str, Array] = {}
    """By nntrain's names, and with its order of axes."""


class Stages(NamedTuple):
    """A network in the parts that `unfreeze` counts."""

    stem: list[Piece]
    blocks: list[list[Piece]]
    end: list[Piece]


def numbered(pieces: Sequence[Piece], prefix: str = "") -> dict[str, Array]:
    """The weights of layers in a row, each under its layer's position."""
    return {
        f"{prefix}{index}.{name}": array
        for index, piece in enumerate(pieces)
        for name, array in piece.weights.items()
    }


def residual(*branch: Piece, shortcut: Sequence[Piece] = ()) -> Piece:
    inner, beside = (tuple(piece.layer for piece in own) for own in (branch, shortcut))
    weights = numbered(branch, "layers.") | numbered(shortcut, "shortcut.")
    return Piece(layers.Residual(layers=inner, shortcut=beside), weights)


def dense(checkpoint: Checkpoint, *names: str, transposed: bool = True) -> Piece:
    """Several layers are put side by side. PyTorch's weights are (units, inputs)."""
    matrices = (checkpoint[f"{name}.weight"] for name in names)
    weight = np.hstack([matrix.T if transposed else matrix for matrix in matrices])
    bias = np.hstack([checkpoint[f"{name}.bias"] for name in names])
    return Piece(layers.Dense(units=len(bias)), {"weight": weight, "bias": bias})


def attention(heads: int, qkv: Piece, output: Piece, causal: bool = False) -> Piece:
    inner = {"qkv": qkv, "output": output}
    weights = {f"{n}.{key}": own for n, p in inner.items() for key, own in p.weights.items()}
    return Piece(layers.Attention(heads=heads, causal=causal), weights)


def layer_norm(checkpoint: Checkpoint, name: str, eps: float) -> Piece:
    weights = {"scale": checkpoint[f"{name}.weight"], "shift": checkpoint[f"{name}.bias"]}
    return Piece(layers.LayerNorm(eps=eps), weights)


def convolution(weight: Array, bias: Array, stride: int, padding: int) -> Piece:
    """PyTorch's weights are (filters, channels, height, width)."""
    layer = layers.Conv2d(filters=len(bias), kernel=weight.shape[2], stride=stride, padding=padding)
    return Piece(layer, {"weight": weight.transpose(2, 3, 1, 0), "bias": bias})


def embedding(table: Array, padding: int | None = None) -> Piece:
    layer = layers.Embedding(tokens=len(table), units=table.shape[1], padding=padding)
    return Piece(layer, {"weight": table})


def positions(table: Array) -> Piece:
    return Piece(layers.Positions(steps=len(table)), {"weight": table})


def scaled(piece: Piece, factors: Array) -> Piece:
    """A linear layer whose outputs are multiplied by fixed factors is just another linear layer."""
    return Piece(piece.layer, {name: own * factors for name, own in piece.weights.items()})


def activation(checkpoint: Checkpoint, key: str) -> Piece:
    if (name := checkpoint.setting(key)) not in _ACTIVATIONS:
        raise InputError(
            f"{checkpoint.name}: has the activation {quoted(name)}, which nntrain cannot build. "
            "Choose another checkpoint."
        )
    return Piece(_ACTIVATIONS[name])


FIRST_STEP = layers.Slice(stop=1), layers.Flatten()
