"""Batch normalization in two passes over memory each way, with the relu that may follow it.

The kernels see an image as lines of width x channels values, which makes their loops long. So
whatever belongs to a channel is repeated along a line, in the rows of `own.terms`.
"""

import math

import numpy as np

from nntrain.core.types import Array
from nntrain.engine import primitives
from nntrain.engine.kernels import kernel
from nntrain.engine.twins.base import Space, TeamOwn, Twin, lengths_of
from nntrain.layers.base import Part

_MEAN, _VARIANCE, _GAIN, _SHIFT = range(4)


class BatchNormTwin(Twin):
    def prepare(self, *parts: Part) -> None:
        self.relu = len(parts) > 1
        self.line = math.prod(self.input_shape[-2:])
        self.space = Space(workspace={"terms": (4, self.line)}, per_thread={"sums": (2, self.line)})

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        layer, terms = self.layer, own.terms
        uses_batch, count = layer.uses_batch(x, own), x.size // x.shape[-1]
        x, y = x.reshape(-1, self.line), y.reshape(-1, self.line)
        if uses_batch:
            threads = own.team.split(
                len(x), lambda thread, share: _sum_moments(x[share], x[0], own.sums[thread])
            )
            _batch_moments(own.sums[:threads], x[0], len(x), len(own.mean), lengths_of(own), terms)
            _update_running(
                terms, count, lengths_of(own), layer.momentum, own.mean, own.variance, own.seen
            )
        else:
            primitives.repeat(own.mean, terms[_MEAN])
            primitives.repeat(own.variance, terms[_VARIANCE])
        _set_gain(terms, own.scale, own.shift, layer.eps)
        own.team.rowwise(_normalize, (x, y), terms, self.relu)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        count = x.size // x.shape[-1] if self.layer.uses_batch(x, own) else 0
        x, dy, dx = (array.reshape(-1, self.line) for array in (x, dy, dx))

        def sum_share(thread: int, share: slice) -> None:
            _sum_gradients(x[share], dy[share], own.terms, self.relu, own.sums[thread])

        sums = own.sums[: own.team.split(len(x), sum_share)]
        _fold_gradients(
            sums, own.terms, self.layer.eps, count, lengths_of(own), own.grad.scale, own.grad.shift
        )
        own.team.rowwise(_input_gradient, (x, dy, dx), own.terms, sums[0], self.relu)


@kernel
def _real_count(count: int, lengths: Array) -> int:
    """How many of each channel's `count` values are not padding."""
    real = 0 if len(lengths) else count
    for length in lengths:
        real += length
    return real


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
def _batch_moments(
    sums: Array, origin: Array, lines: int, channels: int, lengths: Array, terms: Array
) -> None:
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
        real, center = _real_count(count, lengths), float(origin[channel])
        total += (count - real) * center  # The zeros of any padding are taken out again.
        squares -= (count - real) * center * center
        variance = squares / real - (total / real) ** 2
        for i in range(channel, width, channels):
            terms[_MEAN, i] = origin[channel] + total / real
            terms[_VARIANCE, i] = 0 if variance < 0 else variance


@kernel
def _update_running(
    terms: Array,
    count: int,
    lengths: Array,
    momentum: float,
    mean: Array,
    variance: Array,
    seen: Array,
) -> None:
    seen[0] += 1
    count = _real_count(count, lengths)
    share = max(momentum, 1 / seen[0])  # The first batches are averaged evenly.
    for channel in range(len(mean)):
        unbiased = terms[_VARIANCE, channel] * count / max(count - 1, 1)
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
    sums: Array, terms: Array, eps: float, count: int, lengths: Array, dscale: Array, dshift: Array
) -> None:
    """Add up the threads' sums. The two means that dx needs are left in sums[0]."""
    channels, width = len(dscale), terms.shape[1]
    per_value = 1 / _real_count(count, lengths) if count else 0.0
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
def _input_gradient(x: Array, dy: Array, dx: Array, terms: Array, means: Array, relu: bool) -> None:
    floor, zero = x.dtype.type(0 if relu else -np.inf), x.dtype.type(0)
    for line in range(x.shape[0]):
        for i in range(x.shape[1]):
            centred, upstream = x[line, i] - terms[_MEAN, i], dy[line, i]
            passed = upstream if centred * terms[_GAIN, i] + terms[_SHIFT, i] > floor else zero
            dx[line, i] = terms[_GAIN, i] * (passed - means[0, i] - centred * means[1, i])
