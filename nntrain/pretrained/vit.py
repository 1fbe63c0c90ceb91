"""Vision transformers: ViT, and DINOv2, which adds a fixed scale to the end of each branch."""

import math

import numpy as np

from nntrain import layers
from nntrain.core.types import Array, Shape
from nntrain.layers.upsampling import interpolation
from nntrain.pretrained import pieces
from nntrain.pretrained.checkpoint import Checkpoint
from nntrain.pretrained.pieces import Piece, Stages

_NAMES = {
    "vit": ("layernorm_before", "layernorm_after", "intermediate.dense", "output.dense"),
    "dinov2": ("norm1", "norm2", "mlp.fc1", "mlp.fc2"),
}


def build(checkpoint: Checkpoint, shape: Shape) -> Stages:
    """The result is the class token, the mean of all the tokens, and the mean of the middle ones,
    where a photo's subject usually is.
    """
    checkpoint.require(use_swiglu_ffn=False, qkv_bias=True, num_channels=3)
    patch, eps = checkpoint.setting("patch_size"), checkpoint.setting("layer_norm_eps")
    projection = "embeddings.patch_embeddings.projection"
    weight, bias = checkpoint[f"{projection}.weight"], checkpoint[f"{projection}.bias"]
    table = checkpoint["embeddings.position_embeddings"][0]
    grid = shape[0] // patch, shape[1] // patch
    stem = [
        pieces.convolution(weight, bias, stride=patch, padding=0),
        Piece(layers.Reshape(shape=(-1, len(bias)))),
        Piece(layers.ClassToken(), {"weight": checkpoint["embeddings.cls_token"][0]}),
        pieces.positions(_resized(table, *grid)),
    ]
    count = checkpoint.setting("num_hidden_layers")
    blocks = [_block(checkpoint, f"encoder.layer.{index}", eps) for index in range(count)]
    pooling = layers.Concat(branches=(pieces.FIRST_STEP, (layers.GlobalAvgPool(),), _middle(*grid)))
    return Stages(stem, blocks, [pieces.layer_norm(checkpoint, "layernorm", eps), Piece(pooling)])


def _block(checkpoint: Checkpoint, at: str, eps: float) -> list[Piece]:
    family = checkpoint.setting("model_type")
    first_norm, second_norm, up, down = (f"{at}.{name}" for name in _NAMES[family])
    qkv = (f"{at}.attention.attention.{name}" for name in ("query", "key", "value"))
    ends = [pieces.dense(checkpoint, name) for name in (f"{at}.attention.output.dense", down)]
    if family == "dinov2":
        scales = (checkpoint[f"{at}.layer_scale{number}.lambda1"] for number in (1, 2))
        ends = list(map(pieces.scaled, ends, scales, strict=True))
    heads = checkpoint.setting("num_attention_heads")
    return [
        pieces.residual(
            pieces.layer_norm(checkpoint, first_norm, eps),
            pieces.attention(heads, pieces.dense(checkpoint, *qkv), ends[0]),
        ),
        pieces.residual(
            pieces.layer_norm(checkpoint, second_norm, eps),
            pieces.dense(checkpoint, up),
            pieces.activation(checkpoint, "hidden_act"),
            ends[1],
        ),
    ]


def _middle(rows: int, columns: int) -> tuple[layers.Layer, ...]:
    """The mean of the patches that are a quarter of each side away from its ends."""
    top, left = (rows // 4, columns // 4) if min(rows, columns) >= 4 else (0, 0)
    window = rows - 2 * top, columns - 2 * left
    # From the window's first token on, each row of the image begins with a row of the window.
    first = 1 + top * columns + left
    return (
        layers.Slice(start=first, stop=first + window[0] * columns),
        layers.Reshape(shape=(window[0], columns, -1)),
        layers.AvgPool2d(size=window, stride=(rows, columns)),
        layers.Flatten(),
    )


def _resized(table: Array, rows: int, columns: int) -> Array:
    """After the class token's row, the table is a square image, with a pixel for each patch."""
    side = math.isqrt(len(table) - 1)
    grid = table[1:].reshape(side, side, -1)
    r, c = (interpolation(side, new, _cubic, smooth=False) for new in (rows, columns))
    resized = np.einsum("ip,pqk,jq->ijk", r, grid, c, optimize=True)
    return np.vstack([table[:1], resized.reshape(rows * columns, -1)])


def _cubic(t: Array, a: float = -0.75) -> Array:
    """Keys's curve, as PyTorch has it. These networks were trained with tables resized by it."""
    near, far = ((a + 2) * t - (a + 3)) * t**2 + 1, a * (((t - 5) * t + 8) * t - 4)
    return np.where(t <= 1, near, np.where(t < 2, far, 0))
