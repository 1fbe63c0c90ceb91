"""Multi-head self-attention."""

import math
from typing import Any

import numpy as np

from nntrain.core.options import option
from nntrain.core.types import Array, Shape
from nntrain.layers.base import Graph, Layer, Own, Part, Plan
from nntrain.layers.dense import Dense
from nntrain.layers.initializers import InitName
from nntrain.layers.softmax import softmax, softmax_gradient
from nntrain.layers.steps import export_real_steps, real_steps, require_sequence

_LONGEST_WAVE = 10_000


class Attention(Layer):
    """y = concat over the heads of softmax(q k^T / sqrt(d)) v, times a matrix; from (steps, width)
    to the same shape.

    One dense layer turns each step into a query q, a key k and a value v for each head, all of
    length d = width / heads. Another mixes the heads' results.
    """

    heads: int = option(1, "How many attend side by side. They must divide the width.", gt=0)
    causal: bool = option(False, "Whether a step sees only itself and the steps before it.")
    rotary: bool = option(False, "Turn q and k by their position, so scores depend on distance.")
    dropout: float = option(0.0, "The share of attention weights to drop.", ge=0, lt=1)
    bias: bool = option(True, "Whether the two dense layers have biases.")
    output_init: InitName = option("lecun_uniform", "First weights of the second dense layer.")

    def plan(self, shape: Shape) -> Plan:
        steps, width = require_sequence(shape)
        if width % (multiple := self.heads * (2 if self.rotary else 1)):
            why = "twice its heads, for rotary positions" if self.rotary else "its heads"
            raise ValueError(f"needs a width that {multiple} divides ({why}), but gets {width}.")
        project = Dense(units=3 * width, bias=self.bias, init="lecun_uniform")
        mix = Dense(units=width, bias=self.bias, init=self.output_init)
        scores = (self.heads, steps, steps)
        return Plan(
            shape,
            parts=(Part.of("qkv", project, shape), Part.of("output", mix, shape)),
            scratch={
                "weights": scores,
                "kept": scores if self.dropout else (1, 1, 1),
                "heads": shape,
            },
        )

    def forward(self, x: Array, y: Array, own: Own) -> None:
        project, mix = own.parts
        q, k, v = self.split(project.forward(x))
        scores = q @ k.mT / math.sqrt(q.shape[-1])
        own.weights[...] = softmax(np.where(self.visible(x, own), scores, -np.inf))
        own.kept[...] = 1
        if own.training and self.dropout:
            own.kept[...] = (own.rng.random(scores.shape) >= self.dropout) / (1 - self.dropout)
        own.heads[...] = joined((own.weights * own.kept) @ v)
        y[...] = mix.forward(own.heads)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """With P = softmax(S), S = q k^T / sqrt(d) and H = P v: dv = P^T dH and dP = dH v^T.
        Softmax's backward turns dP into dS. Then dq = dS k / sqrt(d), and dk = dS^T q / sqrt(d).
        """
        project, mix = own.parts
        q, k, v = self.split(project.y)
        dheads = by_head(mix.backward(own.heads, dy), self.heads)
        dv = (own.weights * own.kept).mT @ dheads
        dweights = (dheads @ v.mT) * own.kept
        dscores = softmax_gradient(own.weights, dweights) / math.sqrt(q.shape[-1])
        dq, dk = dscores @ k, dscores.mT @ q
        if self.rotary:  # The gradient of a rotation is the rotation back.
            dq, dk = rotated(dq, -1), rotated(dk, -1)
        dx[...] = project.backward(x, np.concatenate([joined(d) for d in (dq, dk, dv)], axis=-1))

    def split(self, qkv: Array) -> tuple[Array, Array, Array]:
        """q, k and v, each as (samples, heads, steps, d)."""
        q, k, v = (by_head(part, self.heads) for part in np.split(qkv, 3, axis=-1))
        return (rotated(q), rotated(k), v) if self.rotary else (q, k, v)

    def visible(self, x: Array, own: Own) -> Array:
        """Whether the query in row i may see the key in column j. None may see padding."""
        steps = x.shape[1]
        allowed = np.tri(steps, dtype=bool) if self.causal else np.ones((steps, steps), bool)
        return np.asarray(allowed & real_steps(x, own)[:, None, None, :])

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        (project, mix), (steps, width) = own.parts, own.output_shape
        d = width // self.heads
        qkv = onnx.Reshape(onnx.layer(project, x), [-1, steps, 3, self.heads, d])
        q, k, v = (onnx.Transpose(onnx.Gather(qkv, i, axis=2), perm=[0, 2, 1, 3]) for i in range(3))
        if self.rotary:
            angles = np.tile(rotary_angles(steps, d), 2)
            cos = np.cos(angles).astype(np.float32)
            sin = (np.sin(angles) * np.repeat([-1, 1], d // 2)).astype(np.float32)
            partner = np.roll(np.arange(d), d // 2)
            q, k = (
                onnx.Add(onnx.Mul(u, cos), onnx.Mul(onnx.Gather(u, partner, axis=3), sin))
                for u in (q, k)
            )
        scores = onnx.Div(onnx.MatMul(q, onnx.Transpose(k, perm=[0, 1, 3, 2])), math.sqrt(d))
        if self.causal:
            earlier = onnx.LessOrEqual(np.arange(steps), np.arange(steps)[:, None])
            scores = onnx.Where(earlier, scores, -math.inf)
        if real := export_real_steps(steps, own, onnx):
            scores = onnx.Where(onnx.Unsqueeze(real, [1, 2]), scores, -math.inf)
        heads = onnx.Transpose(onnx.MatMul(onnx.Softmax(scores), v), perm=[0, 2, 1, 3])
        return onnx.layer(mix, onnx.Reshape(heads, [-1, steps, width]))

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        everything = {"heads": 2, "causal": True, "rotary": True, "dropout": 0.2, "bias": False}
        return [({"heads": 2}, (5, 6)), (everything, (4, 8))]


def rotary_angles(steps: int, d: int) -> Array:
    """The angle by which each step turns each of d / 2 pairs. Later pairs turn more slowly."""
    return np.outer(np.arange(steps), _LONGEST_WAVE ** (-np.arange(d // 2) / (d // 2)))


def rotated(u: Array, direction: int = 1, first: int = 0) -> Array:
    """Turn each pair (u[i], u[i + d / 2]) by its angle. The steps begin at position `first`."""
    steps, d = u.shape[-2:]
    angles = direction * rotary_angles(first + steps, d)[first:]
    cos, sin = np.cos(angles).astype(u.dtype), np.sin(angles).astype(u.dtype)
    a, b = np.split(u, 2, axis=-1)
    return np.concatenate([a * cos - b * sin, a * sin + b * cos], axis=-1)


def by_head(u: Array, heads: int) -> Array:
    """From (samples, steps, width) to (samples, heads, steps, d)."""
    return u.reshape(*u.shape[:2], heads, -1).swapaxes(1, 2)


def joined(u: Array) -> Array:
    """The inverse of `by_head`."""
    return u.swapaxes(1, 2).reshape(len(u), u.shape[2], -1)
