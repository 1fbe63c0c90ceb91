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
    """The result is the class token beside the mean of all the tokens."""
    checkpoint.require(use_swiglu_ffn=False, qkv_bias=True, num_channels=3)
    patch, eps = checkpoint.setting("patch_size"), checkpoint.setting("layer_norm_eps")
    projection = "embeddings.patch_embeddings.projection"
    weight, bias = checkpoint[f"{projection}.weight"], checkpoint[f"{projection}.bias"]
    table = checkpoint["embeddings.position_embeddings"][0]
    stem = [
        pieces.convolution(weight, bias, stride=patch, padding=0),
        Piece(layers.Reshape(shape=(-1, len(bias)))),
        Piece(layers.ClassToken(), {"weight": checkpoint["embeddings.cls_token"][0]}),
        pieces.positions(_resized(table, shape[0] // patch, shape[1] // patch)),
    ]
    count = checkpoint.setting("num_hidden_layers")
    blocks = [_block(checkpoint, f"encoder.layer.{index}", eps) for index in range(count)]
    pooling = layers.Concat(branches=(pieces.FIRST_STEP, (layers.GlobalAvgPool(),)))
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


def _resized(table: Array, rows: int, columns: int) -> Array:
    """After the class token's row, the table is a square image, with a pixel for each patch."""
    side = math.isqrt(len(table) - 1)
    grid = table[1:].reshape(side, side, -1)
    r, c = interpolation(side, rows), interpolation(side, columns)
    resized = np.einsum("ip,pqk,jq->ijk", r, grid, c, optimize=True)
    return np.vstack([table[:1], resized.reshape(rows * columns, -1)])
