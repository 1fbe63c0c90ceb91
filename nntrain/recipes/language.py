"""The recipe for text: a small transformer, sized to the text."""

from typing import Any

from nntrain.data.reading.schema import Schema
from nntrain.recipes.base import Recipe, between

_TOKENS_TO_TRAIN = 5_000_000
_TOKENS_IN_A_STEP = 2_048
_VALIDATION_TOKENS, _MOST_VALIDATION_TOKENS = 5_000, 200_000
_SIZES = ((100_000, 64, 3), (10_000_000, 128, 4), (100_000_000, 256, 4))
"""Up to this many tokens: the width, and the number of blocks."""
_LARGEST = 384, 6
_LADDER = ((64, 2), (64, 3), (96, 4), (128, 4), (192, 4), (256, 4), (384, 6), (512, 8))
_TOKENS_PER_WEIGHT = 8
"""With a budget, the network is the largest of the ladder that can train on this many."""
_HEAD_WIDTH = 32


def language_recipe(schema: Schema, windows: int, effort: float | None = None) -> Recipe:
    """With `effort`, it is sized for that many times the usual amount of training."""
    context = schema.target.answers
    tokens = windows * context
    width, blocks = next((size[1:] for size in _SIZES if tokens <= size[0]), _LARGEST)
    epochs = between(1, round(_TOKENS_TO_TRAIN / tokens), 20)
    passes: float = epochs
    if effort is not None:
        work = effort * epochs * tokens * _weights(width, blocks)
        fitting = [own for own in _LADDER if work >= _TOKENS_PER_WEIGHT * _weights(*own) ** 2]
        width, blocks = (fitting or _LADDER[:1])[-1]
        passes = work / _weights(width, blocks) / tokens
    dropout = [{"type": "dropout", "rate": 0.2 if passes > 20 else 0.1}] if passes > 7 else []

    def residual(*layers: Any) -> dict[str, Any]:
        return {"type": "residual", "layers": ["rms_norm", *layers, *dropout]}

    # Each branch ends in weights of 0, so the stack starts as its shortcuts alone.
    attention = {"type": "attention", "heads": width // _HEAD_WIDTH, "causal": True}
    attention |= {"rotary": True, "bias": False, "output_init": "zeros"}
    wide = {"type": "dense", "units": 4 * width, "bias": False, "init": "lecun_uniform"}
    narrow = {"type": "dense", "units": width, "bias": False, "init": "zeros"}
    block = [residual(attention), residual(wide, "relu", narrow)]
    # Little is held out, as the end of a text is what best prepares for what follows it.
    share = min(max(0.005, _VALIDATION_TOKENS / tokens), 0.1, _MOST_VALIDATION_TOKENS / tokens)
    return {
        "data": {"validation": float(f"{share:.2g}")},
        "model": [
            {"type": "embedding", "units": width},
            {"type": "repeat", "times": blocks, "layers": block},
            "rms_norm",
            {"type": "dense", "init": "zeros"},
        ],
        "optimizer": {"type": "muon", "lr": 0.007, "weight_decay": 0.1},
        "schedule": {"type": "linear", "hold": 0.3},
        "training": {
            "epochs": epochs,
            "batch_size": between(1, min(_TOKENS_IN_A_STEP / context, windows / 20), 64),
        },
    }


def _weights(width: int, blocks: int) -> int:
    return 12 * blocks * width**2
