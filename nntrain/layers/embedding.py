"""A learned vector for each token, or for each position."""

import math
from typing import Any

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.options import option
from nntrain.core.types import Array, Shape
from nntrain.layers.base import Graph, Layer, Own, Param, Plan
from nntrain.layers.steps import require_sequence

MOST_TOKENS = 2**24
"""Inputs are float32, which holds whole numbers exactly up to here."""


class Embedding(Layer):
    """y = W[x], from whole numbers of any shape to that shape with an axis of units added.

    It must be the first layer, and its input is left unscaled.
    """

    tokens: int | None = option(
        None,
        "Inputs run from 0 to one less than this. By default, from the data.",
        gt=0,
        le=MOST_TOKENS,
    )
    units: int = option(..., "The length of each token's vector.", gt=0)
    padding: int | None = option(
        None,
        "The token that pads the end of a short sequence.",
        ge=0,
        exclude_if=lambda token: token is None,
    )

    def plan(self, shape: Shape) -> Plan:
        if self.tokens is None:
            raise ValueError("needs tokens: only a first layer can leave them to the data.")
        if self.padding is not None and (len(shape) != 1 or self.padding >= self.tokens):
            raise ValueError(
                f"can have padding only for rows of tokens, and below its {self.tokens} tokens. "
                "Change padding, or remove it."
            )
        return Plan((*shape, self.units), {"weight": _table(self.tokens, self.units)})

    def index_limit(self) -> int:
        return self.tokens or MOST_TOKENS

    def padding_token(self) -> int | None:
        return self.padding

    def forward(self, x: Array, y: Array, own: Own) -> None:
        valid = (x >= 0) & (x < len(own.weight)) & (x == np.floor(x))
        if not valid.all():
            raise TokenError(x[~valid][0], self.tokens)
        y[...] = own.weight[x.astype(int)]

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dW[k] = the sum of dy wherever x = k. Whole numbers have no gradient, so dx = 0."""
        own.grad.weight[...] = 0
        np.add.at(own.grad.weight, x.astype(int), dy)
        dx[...] = 0

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        # Gather would count a negative index from the end, but it refuses one past the end.
        valid = onnx.And(onnx.GreaterOrEqual(x, 0.0), onnx.Equal(x, onnx.Floor(x)))
        index = onnx.Where(valid, x, float(len(own.weight)))
        return onnx.Gather(own.weight, onnx.Cast(index, to=np.int64))

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({"tokens": 6, "units": 3}, (4,)), ({"tokens": 3, "units": 2, "padding": 0}, (4,))]


class Positions(Layer):
    """y = x + W, with a learned row of W for each step; the shape (steps, width) is kept.

    Attention alone cannot tell in which order the steps came.
    """

    steps: int | None = option(
        None,
        "The rows of W. By default, as many as the input has steps.",
        gt=0,
        exclude_if=lambda steps: steps is None,
    )

    def plan(self, shape: Shape) -> Plan:
        steps, width = require_sequence(shape)
        if steps > (rows := self.steps or steps):
            raise ValueError(f"has rows for {rows:,} steps, but gets {steps:,}. Use fewer.")
        return Plan(shape, {"weight": _table(rows, width)})

    def forward(self, x: Array, y: Array, own: Own) -> None:
        y[...] = x + own.weight[: x.shape[1]]

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dW = the sum of dy over the samples, and dx = dy."""
        own.grad.weight[...] = 0
        own.grad.weight[: x.shape[1]] = dy.sum(axis=0)
        dx[...] = dy

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.Add(x, own.weight[: own.output_shape[0]])

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({}, (6, 4)), ({"steps": 5}, (3, 2))]


class ClassToken(Layer):
    """y = a learned vector w, followed by the steps of x; from (steps, width) to one step more.

    Attention can gather a summary of the sequence in that first step.
    """

    def plan(self, shape: Shape) -> Plan:
        steps, width = require_sequence(shape)
        return Plan((steps + 1, width), {"weight": _table(1, width)})

    def output_lengths(self, lengths: Array, plan: Plan, shape: Shape) -> Array:
        return lengths + 1

    def forward(self, x: Array, y: Array, own: Own) -> None:
        y[:, :1], y[:, 1:] = own.weight, x

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """dw = the first step of dy, summed over the samples, and dx = the other steps."""
        own.grad.weight[...] = dy[:, :1].sum(axis=0)
        dx[...] = dy[:, 1:]

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        first = onnx.Expand(own.weight, onnx.Shape(onnx.Slice(x, [0], [1], [1])))
        return onnx.Concat(first, x, axis=1)

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        return [({}, (3, 4))]


def _table(rows: int, units: int) -> Param:
    """Random vectors whose length is about 1."""

    def draw(rng: np.random.Generator, shape: Shape) -> Array:
        return rng.normal(0, 1 / math.sqrt(units), shape)

    return Param((rows, units), draw, decay=True, is_table=True)


class TokenError(InputError):
    """Its arguments are a value that is no token, and how many tokens there are."""

    def __str__(self) -> str:
        found, tokens = self.args
        return (
            f"embedding takes whole numbers from 0 to {tokens - 1}, but gets {found:g}. Make it "
            "the first layer, and raise tokens or mend the data."
        )
