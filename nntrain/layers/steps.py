"""What the layers for sequences share. A sequence is (steps, width), and may end in padding."""

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.core.wording import spell_shape
from nntrain.layers.base import Graph, Own


def require_sequence(shape: Shape) -> tuple[int, int]:
    if len(shape) != 2:
        fix = 'Add "embedding" or "reshape" before it.'
        raise ValueError(f"needs a sequence of steps x width, but gets {spell_shape(shape)}. {fix}")
    return shape[0], shape[1]


def real_steps(x: Array, own: Own) -> Array:
    """Which of the (samples, steps) are not padding."""
    if own.lengths is None:
        return np.ones(x.shape[:2], bool)
    return np.asarray(np.arange(x.shape[1]) < own.lengths[:, None])


def export_real_steps(steps: int, own: Own, onnx: Graph) -> str | None:
    """`real_steps` as ONNX operators, or None if there is no padding."""
    if (lengths := onnx.lengths(own)) is None:
        return None
    return onnx.Less(np.arange(steps), onnx.Unsqueeze(lengths, [1]))


def real_lengths(x: Array, padding: float) -> Array:
    """Each sample's steps, less those at its end that hold only `padding`, but at least one."""
    is_padding = np.isnan(x) if np.isnan(padding) else x == padding
    real = ~is_padding.reshape(*x.shape[:2], -1).all(axis=2)
    return np.asarray(np.maximum((real * np.arange(1, x.shape[1] + 1)).max(axis=1), 1))


def export_real_lengths(x: str, shape: Shape, padding: float, onnx: Graph) -> str:
    is_padding = onnx.IsNaN(x) if np.isnan(padding) else onnx.Equal(x, float(padding))
    real = onnx.Reshape(onnx.Cast(onnx.Not(is_padding), to=np.int64), [0, shape[0], -1])
    ends = onnx.Mul(onnx.ReduceMax(real, [2], keepdims=0), np.arange(1, shape[0] + 1))
    return onnx.Max(onnx.ReduceMax(ends, [1], keepdims=0), 1)
