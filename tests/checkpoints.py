"""Tiny checkpoints with random weights, under the names that transformers gives them."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

WIDTH, INNER, STEPS = 16, 24, 40
WORDS = ["the", "a", "food", "film", "was", "is", "very", "good", "great", "fine", "bad", "awful"]
WORDS += ["poor", "and", "not"]
LETTERS = "abcdefghijklmnopqrstuvwxyz0123456789.,!"
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *LETTERS, *(f"##{own}" for own in LETTERS)]
VOCABULARY += [word for word in WORDS if word not in VOCABULARY]
_SIZES = {
    "hidden_size": WIDTH,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-6,
}


class Tensors(dict):
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def add(self, name, *shape, center=0.0, spread=0.3):
        self[name] = (center + spread * self.rng.standard_normal(shape)).astype(np.float32)

    def dense(self, name, outputs=WIDTH, inputs=WIDTH, transposed=True):
        self.add(f"{name}.weight", *((outputs, inputs) if transposed else (inputs, outputs)))
        self.add(f"{name}.bias", outputs)

    def norm(self, name, width=WIDTH):
        self.add(f"{name}.weight", width, center=1, spread=0.1)
        self.add(f"{name}.bias", width, spread=0.1)

    def convolution(self, name, filters, channels, size):
        spread = (channels * size**2) ** -0.5
        self.add(f"{name}.convolution.weight", filters, channels, size, size, spread=spread)
        self.norm(f"{name}.normalization", filters)
        self.add(f"{name}.normalization.running_mean", filters)
        self.add(f"{name}.normalization.running_var", filters, center=1, spread=0.1)


def vit(tensors, family):
    tensors.add("embeddings.cls_token", 1, 1, WIDTH)
    tensors.add("embeddings.position_embeddings", 1, 10, WIDTH)
    tensors.add("embeddings.patch_embeddings.projection.weight", WIDTH, 3, 14, 14, spread=0.05)
    tensors.add("embeddings.patch_embeddings.projection.bias", WIDTH)
    names = ["layernorm_before", "layernorm_after", "intermediate.dense", "output.dense"]
    if family == "dinov2":
        names = "norm1", "norm2", "mlp.fc1", "mlp.fc2"
    for at in "encoder.layer.0", "encoder.layer.1":
        for name in "attention.query", "attention.key", "attention.value", "output.dense":
            tensors.dense(f"{at}.attention.{name}")
        tensors.norm(f"{at}.{names[0]}")
        tensors.norm(f"{at}.{names[1]}")
        tensors.dense(f"{at}.{names[2]}", outputs=2 * WIDTH)
        tensors.dense(f"{at}.{names[3]}", inputs=2 * WIDTH)
        for number in (1, 2) if family == "dinov2" else ():
            tensors.add(f"{at}.layer_scale{number}.lambda1", WIDTH)
    tensors.norm("layernorm")
    return _SIZES | {"patch_size": 14, "image_size": 42, "mlp_ratio": 2, "intermediate_size": 32}


def resnet(tensors, family):
    tensors.convolution("embedder.embedder", channels := 8, 3, 7)
    for stage, filters in enumerate(widths := [8, 8, 16, 16]):
        for index in range(2):
            at = f"encoder.stages.{stage}.layers.{index}"
            tensors.convolution(f"{at}.layer.0", filters, channels, 3)
            tensors.convolution(f"{at}.layer.1", filters, filters, 3)
            if stage and not index:
                tensors.convolution(f"{at}.shortcut", filters, channels, 1)
            channels = filters
    return {"embedding_size": 8, "hidden_sizes": widths, "depths": [2] * 4, "layer_type": "basic"}


def bert(tensors, family):
    tensors.add("embeddings.word_embeddings.weight", len(VOCABULARY), WIDTH)
    tensors.add("embeddings.position_embeddings.weight", STEPS, WIDTH)
    tensors.norm("embeddings.LayerNorm")
    sizes = {"vocab_size": len(VOCABULARY), "max_position_embeddings": STEPS, "pad_token_id": 0}
    if family == "distilbert":
        block, attention = "transformer.layer", ["q_lin", "k_lin", "v_lin", "out_lin"]
        names = "sa_layer_norm", "output_layer_norm", "ffn.lin1", "ffn.lin2"
        sizes |= {"dim": WIDTH, "hidden_dim": INNER, "n_layers": 2, "n_heads": 2}
    else:
        tensors.add("embeddings.token_type_embeddings.weight", 2, WIDTH)
        block, attention = "encoder.layer", ["self.query", "self.key", "self.value", "output.dense"]
        names = [
            "attention.output.LayerNorm",
            "output.LayerNorm",
            "intermediate.dense",
            "output.dense",
        ]
        sizes |= _SIZES | {"intermediate_size": INNER}
    for at in f"{block}.0", f"{block}.1":
        for name in attention:
            tensors.dense(f"{at}.attention.{name}")
        tensors.norm(f"{at}.{names[0]}")
        tensors.norm(f"{at}.{names[1]}")
        tensors.dense(f"{at}.{names[2]}", outputs=INNER)
        tensors.dense(f"{at}.{names[3]}", inputs=INNER)
    for name in list(tensors):  # As in a checkpoint that has a head.
        tensors[f"{family}.{name}"] = tensors.pop(name)
    return sizes | {"activation": "gelu"}


def gpt2(tensors, family):
    tensors.add("wte.weight", len(VOCABULARY), WIDTH)
    tensors.add("wpe.weight", STEPS, WIDTH)
    for at in "h.0", "h.1":
        tensors.norm(f"{at}.ln_1")
        tensors.norm(f"{at}.ln_2")
        tensors.dense(f"{at}.attn.c_attn", outputs=3 * WIDTH, transposed=False)
        tensors.dense(f"{at}.attn.c_proj", transposed=False)
        tensors.dense(f"{at}.mlp.c_fc", outputs=4 * WIDTH, transposed=False)
        tensors.dense(f"{at}.mlp.c_proj", inputs=4 * WIDTH, transposed=False)
    tensors.norm("ln_f")
    sizes = {"n_embd": WIDTH, "n_layer": 2, "n_head": 2, "n_positions": STEPS}
    settings = {"activation_function": "gelu_new", "layer_norm_epsilon": 1e-5}
    return sizes | settings | {"vocab_size": len(VOCABULARY)}


FAMILIES = {
    "dinov2": vit,
    "vit": vit,
    "resnet": resnet,
    "bert": bert,
    "distilbert": bert,
    "roberta": bert,
    "gpt2": gpt2,
}


def _tokenizer():
    marks = {"cls": ["[CLS]", 2], "sep": ["[SEP]", 3]}
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", **marks},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: index for index, token in enumerate(VOCABULARY)},
        },
    }


def checkpoint(family, folder=None, change=lambda tensors, config: None):
    """Write one, and return its folder's name. `change` may spoil it first."""
    folder, tensors = Path(folder or family), Tensors()
    config = FAMILIES[family](tensors, family) | {"model_type": family}
    change(tensors, config)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(dict(tensors), folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(_tokenizer()))
    return str(folder)


def inputs_for(family):
    """Two samples. The images are not the size of the position tables, and are not square."""
    rng = np.random.default_rng(1)
    if FAMILIES[family] in (vit, resnet):
        return rng.integers(256, size=(2, 56, 126, 3)).astype(np.uint8)
    return rng.integers(2, len(VOCABULARY), size=(2, 9))
