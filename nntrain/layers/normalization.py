"""Layers that bring values to mean 0 and variance 1, then learn a scale and a shift."""

import math
from typing import ClassVar

import numpy as np

from nntrain.core.options import option
from nntrain.core.types import Array, Shape
from nntrain.engine.kernels import kernel
from nntrain.engine.primitives import repeat
from nntrain.engine.tape import kernels_only
from nntrain.layers.base import Graph, Layer, Own, Param, Plan

_EPS_HELP = "Added to the variance, so that nothing is divided by zero."


class BatchNorm(Layer):
    """y = scale (x - mean) / sqrt(variance + eps) + shift, for each channel (the last axis).

    In training, mean and variance are the batch's. In inference, and for a batch with one value
    in each channel, they are running averages, which owe nothing to their starting values.
    """

    relu: ClassVar[bool] = False

    momentum: float = option(0.1, "The newest batch's share of the running averages.", gt=0, le=1)
    eps: float = option(1e-5, _EPS_HELP, gt=0)

    def plan(self, shape: Shape) -> Plan:
        channels = shape[-1:]
        # Kernels see an image as lines of width x channels values, which makes their loops long.
        line = math.prod(shape[-2:])
        return Plan(
            shape,
            params={"scale": Param(channels, 1.0), "shift": Param(channels)},
            state={"mean": Param(channels), "variance": Param(channels, 1.0), "seen": Param((1,))},
            workspace={"terms": (4, line)},
            per_thread={"sums": (2, line)},
        )

    @kernels_only
    def forward(self, x: Array, y: Array, own: Own) -> None:
        count = x.size // x.shape[-1]
        x, y = _lines(x, own), _lines(y, own)
        own.uses_batch = own.training and count > 1
        if own.uses_batch:
            threads = own.team.split(
                len(x), lambda thread, share: _sum_moments(x[share], x[0], own.sums[thread])
            )
            _batch_moments(own.sums[:threads], x[0], len(x), len(own.mean), own.terms)
            _update_running(own.terms, count, self.momentum, own.mean, own.variance, own.seen)
        else:
            repeat(own.mean, own.terms[_MEAN])
            repeat(own.variance, own.terms[_VARIANCE])
        _set_gain(own.terms, own.scale, own.shift, self.eps)
        own.team.split(
            len(x), lambda _, share: _normalize(x[share], y[share], own.terms, self.relu)
        )

    @kernels_only
    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """With n = (x - mean) / deviation: dshift = sum(dy), dscale = sum(dy n), and
        dx = scale (dy - mean(dy) - n mean(dy n)) / deviation, where the two means come from the
        batch's statistics, and vanish with running ones.
        """
        per_value = x.shape[-1] / x.size if own.uses_batch else 0.0
        x, dy, dx = _lines(x, own), _lines(dy, own), _lines(dx, own)
        threads = own.team.split(
            len(x),
            lambda thread, share: _sum_gradients(
                x[share], dy[share], own.terms, self.relu, own.sums[thread]
            ),
        )
        pulls = own.sums[0]
        _fold_gradients(
            own.sums[:threads], own.terms, self.eps, per_value, own.grad.scale, own.grad.shift
        )
        own.team.split(
            len(x),
            lambda _, share: _input_gradient(
                x[share], dy[share], dx[share], own.terms, pulls, self.relu
            ),
        )

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        gain = own.scale / np.sqrt(own.variance + self.eps)
        return onnx.Add(onnx.Mul(onnx.Sub(x, own.mean), gain), own.shift)


class BatchNormReLU(BatchNorm):
    """y = max(batch_norm(x), 0), in the same passes over memory as batch_norm alone."""

    listed = False
    relu = True


class LayerNorm(Layer):
    """y = scale (x - mean) / sqrt(variance + eps) + shift, taken along the last axis."""

    eps: float = option(1e-5, _EPS_HELP, gt=0)

    def plan(self, shape: Shape) -> Plan:
        if shape[-1] == 1:
            raise ValueError("over one unit erases its input. Remove it, or widen its input.")
        return Plan(
            shape,
            params={"scale": Param(shape[-1:], 1.0), "shift": Param(shape[-1:])},
            scratch={"normal": shape, "product": shape, "deviation": (*shape[:-1], 1)},
        )

    def forward(self, x: Array, y: Array, own: Own) -> None:
        np.subtract(x, x.mean(axis=-1, keepdims=True), out=own.normal)
        variance = np.vecdot(own.normal, own.normal)[..., None] / x.shape[-1]
        np.sqrt(variance + self.eps, out=own.deviation)
        own.normal /= own.deviation
        np.multiply(own.normal, own.scale, out=y)
        y += own.shift

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        """With n the normalised input and g = scale dy: dshift = sum(dy), dscale = sum(dy n), and
        dx = (g - mean(g) - n mean(g n)) / deviation.
        """
        others = tuple(range(x.ndim - 1))
        dy.sum(axis=others, out=own.grad.shift)
        np.multiply(dy, own.normal, out=own.product).sum(axis=others, out=own.grad.scale)
        np.multiply(dy, own.scale, out=dx)
        along_normal = np.vecdot(dx, own.normal)[..., None] / x.shape[-1]
        dx -= dx.mean(axis=-1, keepdims=True)
        dx -= np.multiply(own.normal, along_normal, out=own.product)
        dx /= own.deviation

    def export(self, x: str, own: Own, onnx: Graph) -> str:
        return onnx.LayerNormalization(x, own.scale, own.shift, epsilon=self.eps)


# The rows of `own.terms`. Each repeats the channels' values along a line.
_MEAN, _VARIANCE, _GAIN, _SHIFT = range(4)


def _lines(values: Array, own: Own) -> Array:
    return values.reshape(-1, own.terms.shape[1])


@kernel
def _sum_moments(x: Array, origin: Array, sums: Array) -> None:
    """Sums are taken about the first line, so that a large mean cannot drown the variance."""
    for i in range(x.shape[1]):
        sums[0, i] = sums[1, i] = 0
    for line in range(x.shape[0]):
        for i in range(x.shape[1]):
            offset = x[line, i] - origin[i]
            sums[0, i] += offset
            sums[1, i] += offset * offset


@kernel
def _batch_moments(sums: Array, origin: Array, lines: int, channels: int, terms: Array) -> None:
    width = len(origin)
    count = lines * (width // channels)
    for channel in range(channels):
        total = squares = 0.0
        for i in range(channel, width, channels):
            apart = float(origin[i]) - float(origin[channel])
            total += lines * apart
            squares += lines * apart * apart
            for thread in range(len(sums)):
                total += sums[thread, 0, i]
                squares += sums[thread, 1, i] + 2 * apart * sums[thread, 0, i]
        variance = squares / count - (total / count) ** 2
        for i in range(channel, width, channels):
            terms[_MEAN, i] = origin[channel] + total / count
            terms[_VARIANCE, i] = 0 if variance < 0 else variance


@kernel
def _update_running(
    terms: Array, count: int, momentum: float, mean: Array, variance: Array, seen: Array
) -> None:
    seen[0] += 1
    share = max(momentum, 1 / seen[0])  # The first batches are averaged evenly.
    for channel in range(len(mean)):
        unbiased = terms[_VARIANCE, channel] * count / (count - 1)
        mean[channel] += share * (terms[_MEAN, channel] - mean[channel])
        variance[channel] += share * (unbiased - variance[channel])


@kernel
def _set_gain(terms: Array, scale: Array, shift: Array, eps: float) -> None:
    for channel in range(len(scale)):
        gain = scale[channel] / math.sqrt(terms[_VARIANCE, channel] + eps)
        for i in range(channel, terms.shape[1], len(scale)):
            terms[_GAIN, i] = gain
            terms[_SHIFT, i] = shift[channel]


@kernel
def _normalize(x: Array, y: Array, terms: Array, relu: bool) -> None:
    floor = x.dtype.type(0 if relu else -np.inf)
    for line in range(x.shape[0]):
        for i in range(x.shape[1]):
            z = (x[line, i] - terms[_MEAN, i]) * terms[_GAIN, i] + terms[_SHIFT, i]
            y[line, i] = floor if z < floor else z


@kernel
def _sum_gradients(x: Array, dy: Array, terms: Array, relu: bool, sums: Array) -> None:
    """Computing relu's input again from x is cheaper than reading y from memory."""
    floor, zero = x.dtype.type(0 if relu else -np.inf), x.dtype.type(0)
    for i in range(x.shape[1]):
        sums[0, i] = sums[1, i] = 0
    for line in range(x.shape[0]):
        for i in range(x.shape[1]):
            centred, upstream = x[line, i] - terms[_MEAN, i], dy[line, i]
            passed = upstream if centred * terms[_GAIN, i] + terms[_SHIFT, i] > floor else zero
            sums[0, i] += passed
            sums[1, i] += passed * centred


@kernel
def _fold_gradients(
    sums: Array, terms: Array, eps: float, per_value: float, dscale: Array, dshift: Array
) -> None:
    """Leaves in sums[0] what dx loses through the batch's mean and through its variance."""
    channels, width = len(dscale), terms.shape[1]
    for channel in range(channels):
        plain = centred = 0.0
        for i in range(channel, width, channels):
            for thread in range(len(sums)):
                plain += sums[thread, 0, i]
                centred += sums[thread, 1, i]
        variance = terms[_VARIANCE, channel] + eps
        dshift[channel] = plain
        dscale[channel] = centred / math.sqrt(variance)
        for i in range(channel, width, channels):
            sums[0, 0, i] = plain * per_value
            sums[0, 1, i] = centred * per_value / variance


@kernel
def _input_gradient(x: Array, dy: Array, dx: Array, terms: Array, pulls: Array, relu: bool) -> None:
    floor, zero = x.dtype.type(0 if relu else -np.inf), x.dtype.type(0)
    for line in range(x.shape[0]):
        for i in range(x.shape[1]):
            centred, upstream = x[line, i] - terms[_MEAN, i], dy[line, i]
            passed = upstream if centred * terms[_GAIN, i] + terms[_SHIFT, i] > floor else zero
            dx[line, i] = terms[_GAIN, i] * (passed - pulls[0, i] - centred * pulls[1, i])
