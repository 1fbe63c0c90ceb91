"""A change of basis that makes binned numbers sparse, so that their product can skip zeros.

A number's bins are full up to its value and empty after it, so only two differences between
neighbouring bins are not zero. With x = low + height u, and d[i] = u[i] - u[i + 1] along each group
of bins, x W = low W + d S, where S holds the running sums of the rows of height W.

That holds for any x. So the groups are found in the batch itself, as neighbouring inputs that
span the same height. Each other input stays as it is. A last column of ones in d adds low W.
"""

import numpy as np

from nntrain.core.types import Array
from nntrain.engine.kernels import kernel
from nntrain.engine.primitives import add_to, clear, copy

_TOLERANCE = 1e-4
_MOST_HEIGHT = 2
"""Bins are lower. Subtracting an outlier such as -1e9 would round the other rows' values away."""


@kernel
def find_groups(x: Array, groups: Array) -> None:
    """The rows of `groups` become low, height, and a 1 where the next input is in that group."""
    low, high, links = groups[0], groups[1], groups[2]
    copy(x[0], low)
    copy(x[0], high)
    for row in range(len(x)):
        for i in range(len(low)):
            low[i], high[i] = np.minimum(low[i], x[row, i]), np.maximum(high[i], x[row, i])
    for i in range(len(low)):
        height = high[i] - low[i]
        following = high[i + 1] - low[i + 1] if i + 1 < len(low) else 0
        links[i] = height <= _MOST_HEIGHT and abs(height - following) < _TOLERANCE * height
        is_grouped = links[i] or (i > 0 and links[i - 1])
        groups[0, i], groups[1, i] = low[i] if is_grouped else 0, height if is_grouped else 1


@kernel
def take_differences(x: Array, differences: Array, groups: Array) -> None:
    low, height, links = groups[0], groups[1], groups[2]
    for row in range(len(x)):
        d = differences[row]
        for i in range(len(low)):
            d[i] = (x[row, i] - low[i]) / height[i]  # Only a division gives exactly 1 at the top.
        d[-1] = 1
        for i in range(len(low)):
            d[i] -= links[i] * d[i + 1]


@kernel
def sum_weights(weight: Array, groups: Array, sums: Array) -> None:
    offset = sums[-1]
    clear(offset)
    for i in range(len(weight)):
        low, height, own = groups[0, i], groups[1, i], sums[i]
        for unit in range(len(own)):
            own[unit] = height * weight[i, unit]
            offset[unit] += low * weight[i, unit]
        if i > 0 and groups[2, i - 1]:
            add_to(sums[i - 1], own)


@kernel
def sum_gradients(dsums: Array, groups: Array, dweight: Array) -> None:
    """The backward pass of `sum_weights`. It overwrites `dsums`."""
    for i in range(len(dweight) - 1, -1, -1):
        if groups[2, i]:
            add_to(dsums[i + 1], dsums[i])
    doffset = dsums[-1]
    for i in range(len(dweight)):
        low, height = groups[0, i], groups[1, i]
        for unit in range(len(doffset)):
            dweight[i, unit] = height * dsums[i, unit] + low * doffset[unit]
