"""Layers that bring values to mean 0 and variance 1, then learn a scale and a shift."""

import numpy as np

from nntrain.core.options import option
from nntrain.core.types import Array, Shape
from nntrain.layers.base import Graph, Layer, Own, Param, Plan
from nntrain.layers.dense import rows
from nntrain.layers.steps import real_steps

_EPS_HELP = "Added to the variance, so that nothing is divided by zero."


class BatchNorm(Layer):
    """y = scale (x - mean) / sqrt(variance + eps) + shift, for each channel (the last axis).

    In training, mean and variance are the batch's. In inference, and for a batch with only one
    value in each channel, they are running averages of the training batches' statistics. The
    running variance divides by n - 1, to be unbiased; the batch's own divides by n.
    """

    momentum: float = option(0.1, "The newest batch's share of the running averages.", gt=0, le=1)
    eps: float = option(1e-5, _EPS_HELP, gt=0)

    def plan(self, shape: Shape) -> Plan:
        channels = shape[-1:]
        return Plan(
            shape,
            params={"scale": Param(channels, 1.0), "shift": Param(channels)},
            state={"mean": Param(channels), "variance": Param(channels, 1.0), "seen": Param((1,))},
            scratch={"normal": shape},
            workspace={"deviation": channels},
        )

    def forward(self, x: Array, y: Array, own: Own) -> None:
        if self.uses_batch(x, own):
            values = _real_rows(x, own)
            mean, variance = values.mean(axis=0), values.var(axis=0)
            own.seen += 1
            # The first batches are averaged evenly, so that the starting values leave no trace.
            share = max(self.momentum, 1 / own.seen[0])
            own.mean += share * (mean - own.mean)
            unbiased = variance * len(values) / max(len(values) - 1, 1)
            own.variance += share * (unbiased - own.variance)
        else:
            mean, variance = own.mean, own.variance
        own.deviation[...] = np.sqrt(variance + self.eps)
        own.normal[...] = (x - mean) / own.deviation
        y[...] = own.scale * own.normal + own.shift

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """With n = (x - mean) / deviation and dn = scale dy: dscale = sum(dy n), dshift = sum(dy),
        and dx = (dn - mean(dn) - n mean(dn n)) / deviation.

        The two means are what x changes through the batch's mean and variance. Running averages
        are constants, so with those dx = dn / deviation.
        """
        axes, n = _all_but_last(x), own.normal
        own.grad.scale[...] = (dy * n).sum(axes)
        own.grad.shift[...] = dy.sum(axes)
        dn = own.scale * dy
        if self.uses_batch(x, own):
            mean_dn, mean_dn_n = (_real_rows(u, own).mean(axis=0) for u in (dn, dn * n))
            dx[...] = (dn - mean_dn - n * mean_dn_n) / own.deviation
        else:
            dx[...] = dn / own.deviation

    def uses_batch(self, x: Array, own: Own) -> bool:
        return own.training and len(rows(x)) > 1

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        gain = own.scale / np.sqrt(own.variance + self.eps)
        return onnx.Add(onnx.Mul(onnx.Sub(x, own.mean), gain), own.shift)


class LayerNorm(Layer):
    """y = scale (x - mean) / sqrt(variance + eps) + shift, taken along the last axis."""

    eps: float = option(1e-5, _EPS_HELP, gt=0)

    def plan(self, shape: Shape) -> Plan:
        if shape[-1] == 1:
            raise ValueError("over one unit erases its input. Remove it, or widen its input.")
        return Plan(
            shape,
            params={"scale": Param(shape[-1:], 1.0), "shift": Param(shape[-1:])},
            scratch={"normal": shape, "deviation": (*shape[:-1], 1)},
        )

    def forward(self, x: Array, y: Array, own: Own) -> None:
        own.deviation[...] = np.sqrt(x.var(axis=-1, keepdims=True) + self.eps)
        own.normal[...] = (x - _mean(x)) / own.deviation
        y[...] = own.scale * own.normal + own.shift

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """With n = (x - mean) / deviation and dn = scale dy: dscale = sum(dy n), dshift = sum(dy),
        and dx = (dn - mean(dn) - n mean(dn n)) / deviation.
        """
        axes, n = _all_but_last(x), own.normal
        own.grad.scale[...] = (dy * n).sum(axes)
        own.grad.shift[...] = dy.sum(axes)
        dn = own.scale * dy
        dx[...] = (dn - _mean(dn) - n * _mean(dn * n)) / own.deviation

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.LayerNormalization(x, own.scale, own.shift, epsilon=self.eps)


class RMSNorm(Layer):
    """y = scale x / sqrt(mean(x^2) + eps), taken along the last axis."""

    eps: float = option(1e-5, "Added to the mean, so that nothing is divided by zero.", gt=0)

    def plan(self, shape: Shape) -> Plan:
        return Plan(shape, {"scale": Param(shape[-1:], 1.0)}, scratch={"root": (*shape[:-1], 1)})

    def forward(self, x: Array, y: Array, own: Own) -> None:
        own.root[...] = np.sqrt(_mean(x**2) + self.eps)
        y[...] = own.scale * x / own.root

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """With n = x / root and dn = scale dy: dscale = sum(dy n), and
        dx = (dn - n mean(dn n)) / root.
        """
        n, dn = x / own.root, own.scale * dy
        own.grad.scale[...] = (dy * n).sum(_all_but_last(x))
        dx[...] = (dn - n * _mean(dn * n)) / own.root

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        root = onnx.Sqrt(onnx.Add(onnx.ReduceMean(onnx.Mul(x, x), [-1]), self.eps))
        return onnx.Mul(onnx.Div(x, root), own.scale)


def _real_rows(x: Array, own: Own) -> Array:
    """A row for each sample, pixel or step that is not padding."""
    return rows(x) if own.lengths is None else np.asarray(x[real_steps(x, own)])


def _all_but_last(x: Array) -> tuple[int, ...]:
    return tuple(range(x.ndim - 1))


def _mean(x: Array) -> Array:
    return np.asarray(x.mean(axis=-1, keepdims=True))
