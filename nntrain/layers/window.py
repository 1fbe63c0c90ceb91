"""The geometry of a window that slides over an image: shared by convolution and pooling."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import NonNegativeInt

from nntrain.core.options import one_message
from nntrain.core.types import Array, Shape
from nntrain.core.wording import spell_shape
from nntrain.layers.base import Graph, Own

Padding = Annotated[
    Literal["same", "valid"] | NonNegativeInt, one_message("must be same, valid or a whole number.")
]
LONGEST = 1_000_000
PADDING_HELP = (
    "`same` pads, to give the input's size over the stride; `valid` does not pad; a number pads "
    "each side by that much."
)


class Axis(NamedTuple):
    """Output position p reads the inputs at p stride + k dilation - before, for k < size."""

    length: int
    size: int
    stride: int
    dilation: int
    before: int
    outputs: int

    @property
    def reach(self) -> int:
        """How much of the padded input is read."""
        return (self.outputs - 1) * self.stride + (self.size - 1) * self.dilation + 1

    @property
    def after(self) -> int:
        """The padding after the input, as `before` is the padding before it."""
        return max(self.reach - self.before - self.length, 0)


class Window(NamedTuple):
    rows: Axis
    columns: Axis
    channels: int

    @staticmethod
    def over(
        shape: Shape, axes: int, size: Any, stride: Any, dilation: Any, padding: Padding
    ) -> Window:
        """A sequence is an image of one row. Input without a channel axis has one channel."""
        if len(shape) not in (axes, axes + 1):
            wanted = "height x width x channels" if axes == 2 else "length x channels"
            raise ValueError(
                f'needs {wanted}, but gets {spell_shape(shape)}. Add "reshape" before it.'
            )
        found = [Axis(1, 1, 1, 1, 0, 1)]
        for axis, length in enumerate(shape[:axes]):
            taps, step, spacing = (
                n if isinstance(n, int) else n[axis] for n in (size, stride, dilation)
            )
            if max(taps, step, spacing) > LONGEST:
                raise ValueError(f"has a window, stride or dilation past {LONGEST:,}. Lower it.")
            span = (taps - 1) * spacing + 1
            if isinstance(padding, int) and padding >= span:
                raise ValueError(f"has padding that fills its window of {span}. Lower it.")
            outputs = _outputs(length, span, step, padding)
            if outputs < 1:
                raise ValueError(
                    f"has a window of {span}, too large for its input of {spell_shape(shape)}. "
                    "Use padding: same, a smaller window, or less pooling before it."
                )
            before = max((outputs - 1) * step + span - length, 0) // 2
            if isinstance(padding, int):
                before = padding
            found.append(Axis(length, taps, step, spacing, before, outputs))
        return Window(found[-2], found[-1], shape[axes] if len(shape) > axes else 1)

    @property
    def inputs(self) -> Shape:
        return self.rows.length, self.columns.length, self.channels

    @property
    def outputs(self) -> Shape:
        """Height and width."""
        return self.rows.outputs, self.columns.outputs

    def pad(self, x: Array, value: float = 0) -> Array:
        """A copy of x as (samples, height, width, channels), with `value` in the padding."""
        sides = [(axis.before, axis.after) for axis in (self.rows, self.columns)]
        return np.pad(x.reshape(-1, *self.inputs), [(0, 0), *sides, (0, 0)], constant_values=value)

    def unpad(self, padded: Array) -> Array:
        top, left = self.rows.before, self.columns.before
        return padded[:, top : top + self.rows.length, left : left + self.columns.length]


def shortened(lengths: Array, window: Window, padding: Padding) -> Array:
    """How many outputs a window gives over sequences of these lengths. Each gives at least one."""
    _, size, stride, dilation, *_ = window.columns
    return np.asarray(np.maximum(_outputs(lengths, (size - 1) * dilation + 1, stride, padding), 1))


def _outputs(length: Any, span: int, stride: int, padding: Padding) -> Any:
    if padding == "same":
        return -(-length // stride)
    added = 0 if padding == "valid" else 2 * padding
    return (length + added - span) // stride + 1


def export_window(
    operator: Callable[..., str],
    x: str,
    window: Window,
    own: Own,
    onnx: Graph,
    *inputs: Any,
    **settings: Any,
) -> str:
    """Apply one of ONNX's sliding operators, which put channels first."""
    axes = window.rows, window.columns
    y = operator(
        onnx.Transpose(onnx.Reshape(x, [-1, *window.inputs]), perm=[0, 3, 1, 2]),
        *inputs,
        kernel_shape=[axis.size for axis in axes],
        strides=[axis.stride for axis in axes],
        pads=[axis.before for axis in axes] + [axis.after for axis in axes],
        **settings,
    )
    return onnx.Reshape(onnx.Transpose(y, perm=[0, 2, 3, 1]), [-1, *own.output_shape])
