"""The layers that bring pixels to the size, colours and scale that an image encoder expects."""

import math

import numpy as np

from nntrain import layers
from nntrain.core.types import Shape
from nntrain.pretrained.checkpoint import Checkpoint
from nntrain.pretrained.pieces import Piece

_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_USUAL_SIDE = 224


def size_like(shape: Shape, side: int, multiple: int) -> tuple[int, int]:
    """The size with the proportions of `shape` and about the area of a square of `side`."""
    short = max(1, round(side * math.sqrt(min(shape[:2]) / max(shape[:2])) / multiple))
    sides = short * multiple, max(1, round((side / multiple) ** 2 / short)) * multiple
    return sides if shape[0] <= shape[1] else sides[::-1]


def usual_side(checkpoint: Checkpoint) -> int:
    """DINOv2's config gives the size of its position table, which is far larger than is usual."""
    if checkpoint.config.get("model_type") == "vit":
        return int(checkpoint.setting("image_size"))
    return _USUAL_SIDE


def preparing(checkpoint: Checkpoint, shape: Shape, size: Shape, white: float) -> list[Piece]:
    """`white` is the value of the brightest pixel."""
    pieces = []
    if len(shape) == 2:
        pieces.append(Piece(layers.Reshape(shape=(*shape, 1))))
    if shape[2:] != (3,):
        pieces.append(Piece(layers.Concat(branches=((), (), ()))))
    if "pretrained_cfg" in checkpoint.config:
        given = checkpoint.config["pretrained_cfg"]
    else:
        settings = checkpoint.settings("preprocessor_config.json")
        given = {key.removeprefix("image_"): value for key, value in settings.items()}
    mean, std = (white * np.broadcast_to(given.get(key, _IMAGENET[key]), 3) for key in _IMAGENET)
    scaling = layers.BatchNorm(frozen=True, eps=1e-12)
    pieces.append(Piece(scaling, {"mean": mean, "variance": std**2}))
    if shape[:2] != size:
        pieces.append(Piece(layers.Resize(size=(size[0], size[1]))))
    return pieces
