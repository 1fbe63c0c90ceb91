"""ResNet, as timm and as transformers save it. Each batch norm is folded into its convolution."""

from collections.abc import Sequence

import numpy as np

from nntrain import layers
from nntrain.core.types import Shape
from nntrain.pretrained import pieces
from nntrain.pretrained.checkpoint import Checkpoint
from nntrain.pretrained.pieces import Piece, Stages

TIMM_MODELS = {
    "resnet18": ("basic", (2, 2, 2, 2)),
    "resnet34": ("basic", (3, 4, 6, 3)),
    "resnet50": ("bottleneck", (3, 4, 6, 3)),
    "resnet101": ("bottleneck", (3, 4, 23, 3)),
    "resnet152": ("bottleneck", (3, 8, 36, 3)),
}
_EPS = 1e-5
_RELU = Piece(layers.ReLU())
_Names = tuple[str, str]
"""Those of a convolution and of its batch norm."""


def build(checkpoint: Checkpoint, shape: Shape) -> Stages:
    """The result is each channel's mean over the image."""
    checkpoint.require(
        hidden_act="relu", downsample_in_first_stage=False, downsample_in_bottleneck=False
    )
    is_timm = "model_type" not in checkpoint.config
    depths: Sequence[int]
    if is_timm:
        kind, depths = TIMM_MODELS[checkpoint.setting("architecture")]
    else:
        kind, depths = checkpoint.setting("layer_type"), checkpoint.setting("depths")
    first = ("conv1", "bn1") if is_timm else _pair("embedder.embedder")
    pool = layers.MaxPool2d(size=3, stride=2, padding=1)
    stem = [_convolution(checkpoint, first, stride=2), _RELU, Piece(pool)]
    count = 2 if kind == "basic" else 3
    blocks = []
    for stage, depth in enumerate(depths):
        for index in range(depth):
            if is_timm:
                at = f"layer{stage + 1}.{index}"
                branch = [(f"{at}.conv{n + 1}", f"{at}.bn{n + 1}") for n in range(count)]
                shortcut = f"{at}.downsample.0", f"{at}.downsample.1"
            else:
                at = f"encoder.stages.{stage}.layers.{index}"
                branch = [_pair(f"{at}.layer.{n}") for n in range(count)]
                shortcut = _pair(f"{at}.shortcut")
            stride = 2 if stage and not index else 1
            blocks.append(_block(checkpoint, branch, shortcut, stride))
    return Stages(stem, blocks, [Piece(layers.GlobalAvgPool())])


def _block(
    checkpoint: Checkpoint, names: list[_Names], shortcut: _Names, stride: int
) -> list[Piece]:
    """The stride is in the last convolution but one, which is the first that is 3x3."""
    branch: list[Piece] = []
    for position, own in enumerate(names):
        branch += [
            _convolution(checkpoint, own, stride if position == len(names) - 2 else 1),
            _RELU,
        ]
    channels = checkpoint[f"{names[0][0]}.weight"].shape[1]
    filters = len(checkpoint[f"{names[-1][0]}.weight"])
    beside = (
        [_convolution(checkpoint, shortcut, stride)] if stride > 1 or channels != filters else []
    )
    return [pieces.residual(*branch[:-1], shortcut=beside), _RELU]


def _convolution(checkpoint: Checkpoint, names: _Names, stride: int) -> Piece:
    weight = checkpoint[f"{names[0]}.weight"]
    scale, shift, mean, variance = (
        checkpoint[f"{names[1]}.{name}"]
        for name in ("weight", "bias", "running_mean", "running_var")
    )
    gain = scale / np.sqrt(variance + _EPS)
    folded = weight * gain[:, None, None, None]
    return pieces.convolution(folded, shift - gain * mean, stride, padding=weight.shape[2] // 2)


def _pair(at: str) -> _Names:
    return f"{at}.convolution", f"{at}.normalization"
