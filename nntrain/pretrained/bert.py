"""BERT, and the encoders that differ from it only in their names: RoBERTa and DistilBERT."""

from nntrain import layers
from nntrain.core.errors import InputError
from nntrain.core.types import Shape
from nntrain.pretrained import pieces
from nntrain.pretrained.checkpoint import Checkpoint
from nntrain.pretrained.pieces import Piece, Stages

_BERT = {
    "blocks": "num_hidden_layers",
    "heads": "num_attention_heads",
    "activation": "hidden_act",
    "block": "encoder.layer",
    "attention": "attention.self.query attention.self.key attention.self.value",
    "rest": "attention.output.dense attention.output.LayerNorm "
    "intermediate.dense output.dense output.LayerNorm",
}
_DISTILBERT = {
    "blocks": "n_layers",
    "heads": "n_heads",
    "activation": "activation",
    "block": "layer",
    "attention": "attention.q_lin attention.k_lin attention.v_lin",
    "rest": "attention.out_lin sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm",
}


def most_tokens(checkpoint: Checkpoint) -> int:
    rows = checkpoint.setting("max_position_embeddings") - _first_position(checkpoint)
    trained_on = checkpoint.settings("sentence_bert_config.json").get("max_seq_length")
    return int(min(rows, trained_on or rows))


def build(checkpoint: Checkpoint, shape: Shape) -> Stages:
    """The result is the mean of the tokens, or the first if the checkpoint was trained for that."""
    checkpoint.require(position_embedding_type="absolute", is_decoder=False)
    names = _DISTILBERT if checkpoint.setting("model_type") == "distilbert" else _BERT
    eps = checkpoint.config.get("layer_norm_eps", 1e-12)
    table = checkpoint["embeddings.position_embeddings.weight"][_first_position(checkpoint) :]
    if names is _BERT:  # A single text is all of the first type.
        table = table + checkpoint["embeddings.token_type_embeddings.weight"][0]
    stem = [
        pieces.embedding(checkpoint["embeddings.word_embeddings.weight"], _padding(checkpoint)),
        pieces.positions(table),
        pieces.layer_norm(checkpoint, "embeddings.LayerNorm", eps),
    ]
    count = checkpoint.setting(names["blocks"])
    blocks = [_block(checkpoint, names, f"{names['block']}.{index}", eps) for index in range(count)]
    return Stages(stem, blocks, [Piece(layer) for layer in _pooling(checkpoint)])


def _block(checkpoint: Checkpoint, names: dict[str, str], at: str, eps: float) -> list[Piece]:
    qkv = pieces.dense(checkpoint, *(f"{at}.{name}" for name in names["attention"].split()))
    output, first_norm, up, down, second_norm = (f"{at}.{name}" for name in names["rest"].split())
    heads = checkpoint.setting(names["heads"])
    return [
        pieces.residual(pieces.attention(heads, qkv, pieces.dense(checkpoint, output))),
        pieces.layer_norm(checkpoint, first_norm, eps),
        pieces.residual(
            pieces.dense(checkpoint, up),
            pieces.activation(checkpoint, names["activation"]),
            pieces.dense(checkpoint, down),
        ),
        pieces.layer_norm(checkpoint, second_norm, eps),
    ]


def _pooling(checkpoint: Checkpoint) -> tuple[layers.Layer, ...]:
    settings = checkpoint.settings("1_Pooling/config.json")
    modes = {key.removeprefix("pooling_mode_") for key, on in settings.items() if on is True}
    modes = (modes - {"include_prompt"}) or {settings.get("pooling_mode", "mean")}
    if modes <= {"mean", "mean_tokens"}:
        return (layers.GlobalAvgPool(),)
    if modes <= {"cls", "cls_token"}:
        return pieces.FIRST_STEP
    raise InputError(
        f"{checkpoint.name}: pools by {' and '.join(sorted(modes))}, which nntrain cannot build. "
        "Choose another checkpoint."
    )


def _padding(checkpoint: Checkpoint) -> int:
    return int(checkpoint.config.get("pad_token_id") or 0)


def _first_position(checkpoint: Checkpoint) -> int:
    """RoBERTa numbers its positions from after its padding token."""
    return _padding(checkpoint) + 1 if "roberta" in checkpoint.setting("model_type") else 0
