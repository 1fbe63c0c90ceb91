"""GPT-2. Its output layer starts as a copy of its embedding, and is then trained apart."""

from nntrain import layers
from nntrain.core.types import Shape
from nntrain.pretrained import pieces
from nntrain.pretrained.checkpoint import Checkpoint
from nntrain.pretrained.pieces import Piece, Stages


def most_tokens(checkpoint: Checkpoint) -> int:
    return int(checkpoint.setting("n_positions"))


def build(checkpoint: Checkpoint, shape: Shape) -> Stages:
    """The result is the logits of each step's next token."""
    checkpoint.require(
        scale_attn_weights=True, scale_attn_by_inverse_layer_idx=False, add_cross_attention=False
    )
    eps, table = checkpoint.setting("layer_norm_epsilon"), checkpoint["wte.weight"]
    stem = [pieces.embedding(table), pieces.positions(checkpoint["wpe.weight"])]
    blocks = [
        _block(checkpoint, f"h.{index}", eps) for index in range(checkpoint.setting("n_layer"))
    ]
    if not checkpoint.config.get("tie_word_embeddings", True):
        table = checkpoint["lm_head.weight"]
    output = Piece(layers.Dense(units=len(table), bias=False), {"weight": table.T})
    return Stages(stem, blocks, [pieces.layer_norm(checkpoint, "ln_f", eps), output])


def _block(checkpoint: Checkpoint, at: str, eps: float) -> list[Piece]:
    qkv, output, up, down = (
        pieces.dense(checkpoint, f"{at}.{name}", transposed=False)
        for name in ("attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj")
    )
    return [
        pieces.residual(
            pieces.layer_norm(checkpoint, f"{at}.ln_1", eps),
            pieces.attention(checkpoint.setting("n_head"), qkv, output, causal=True),
        ),
        pieces.residual(
            pieces.layer_norm(checkpoint, f"{at}.ln_2", eps),
            up,
            pieces.activation(checkpoint, "activation_function"),
            down,
        ),
    ]
