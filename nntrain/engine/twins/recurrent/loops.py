"""The loops over the steps. All the arrays are (samples, steps, ...), and a GRU has 3 gates.

Forward leaves the gates' values in `gates`. In `memory` it leaves what else backward needs: an
LSTM's c before each step, or a GRU's r2 + candidate_bias.
"""

from typing import Any

from nntrain.core.types import Array
from nntrain.engine import functions
from nntrain.engine.kernels import kernel
from nntrain.engine.primitives import add, add_to, clear, copy, times
from nntrain.engine.products.panels import (
    WIDTH,
    copy_corner,
    pack,
    padded,
    times_panel,
    zero_matrix,
)
from nntrain.engine.products.single import row_times


@kernel
def forward(
    gates: Array,
    h_before: Array,
    memory: Array,
    state: Array,
    y: Array,
    lengths: Array,
    recurrent: Array,
    bias: Array,
    candidate_bias: Array,
    backwards: bool,
) -> None:
    """`gates` comes as x W, and `state` holds each sample's h and c. y may have a single step."""
    (samples, steps, size), units = gates.shape, len(recurrent)
    panels = _packed(recurrent[: units if samples > 1 else 0, :size])
    r, longest = zero_matrix(gates, samples, padded(size)), _longest(lengths, steps)
    for step in range(steps):
        t = steps - 1 - step if backwards else step
        if t < longest and samples == 1:
            row_times(state[0, 0], recurrent, r[0][:size])
        elif t < longest:
            _times_packed(state[:, 0, :units], panels, r, False, step)
        for n in range(samples):
            h, a = state[n, 0], gates[n, t]
            copy(h, h_before[n, t])
            if not len(lengths) or t < lengths[n]:
                add_to(bias, a)
                if size == 4 * units:
                    _lstm(a, r[n], h, state[n, 1], memory[n, t])
                else:
                    _gru(a, r[n], h, candidate_bias, memory[n, t])
            if y.shape[1] == steps or step == steps - 1:
                copy(h, y[n, t if y.shape[1] == steps else 0])


@kernel
def backward(
    gates: Array,
    h_before: Array,
    memory: Array,
    dy: Array,
    lengths: Array,
    da: Array,
    dr: Array,
    recurrent: Array,
    backwards: bool,
    every_step: bool,
) -> None:
    """For an LSTM, `dr` is `da` itself."""
    (samples, steps, size), units = gates.shape, len(recurrent)
    panels, longest = _packed(recurrent[:units, :size].T), _longest(lengths, steps)
    dh, dc = zero_matrix(gates, samples, padded(units)), zero_matrix(gates, samples + 1, units)
    near = zero_matrix(gates, samples, size + WIDTH)  # Rows far apart would share cache sets.
    for n in range(0 if every_step else samples):
        copy(dy[n, 0], dh[n][:units])
    for step in range(steps):
        t = step if backwards else steps - 1 - step
        for n in range(samples):
            if len(lengths) and t >= lengths[n]:
                clear(da[n, t])
                clear(dr[n, t])
                continue
            if every_step:
                add_to(dy[n, t], dh[n][:units])
            if size == 4 * units:
                _lstm_back(gates[n, t], memory[n, t], dh[n][:units], dc[n], da[n, t], dc[samples])
            else:
                _gru_back(
                    gates[n, t], memory[n, t], h_before[n, t], dh[n][:units], da[n, t], dr[n, t]
                )
        if t < longest:
            copy_corner(dr[:, t, :size], near[:, :size])
            _times_packed(near[:, :size], panels, dh, True, step)


@kernel
def _lstm(z: Array, r: Array, h: Array, c: Array, c_before: Array) -> None:
    i, f, g, o = _parts(z, len(h))
    add_to(r, z)
    _sigmoid(z[: 2 * len(h)])
    _tanh(g)
    _sigmoid(o)
    copy(c, c_before)
    for u in range(len(h)):
        c[u] = f[u] * c[u] + i[u] * g[u]
    for u in range(len(h)):
        h[u] = o[u] * functions.tanh(c[u])


@kernel
def _lstm_back(
    gates: Array, c_before: Array, dh: Array, dc: Array, dz: Array, tanh_c: Array
) -> None:
    """Each loop writes one array, as the compiler vectorises only those that touch few."""
    (i, f, g, o), (di, df, dg, do) = _parts(gates, len(dh)), _parts(dz, len(dh))
    one, units = dh.dtype.type(1), len(dh)
    for u in range(units):
        tanh_c[u] = functions.tanh(f[u] * c_before[u] + i[u] * g[u])
    for u in range(units):
        dc[u] += dh[u] * o[u] * (one - tanh_c[u] * tanh_c[u])
    _through_sigmoid(i, dc, g, di)
    _through_sigmoid(f, dc, c_before, df)
    _through_sigmoid(o, dh, tanh_c, do)
    for u in range(units):
        dg[u] = dc[u] * i[u] * (one - g[u] * g[u])
    for u in range(units):
        dc[u] *= f[u]
    clear(dh)


@kernel
def _gru(a: Array, r: Array, h: Array, candidate_bias: Array, recalled: Array) -> None:
    units = len(h)
    reset, update, candidate, _ = _parts(a, units)
    add_to(r, a[: 2 * units])
    _sigmoid(a[: 2 * units])
    add(r[2 * units :], candidate_bias, recalled)
    for u in range(units):
        candidate[u] = functions.tanh(candidate[u] + reset[u] * recalled[u])
    for u in range(units):
        h[u] = candidate[u] + update[u] * (h[u] - candidate[u])


@kernel
def _gru_back(gates: Array, recalled: Array, h: Array, dh: Array, da: Array, dr: Array) -> None:
    one, units = dh.dtype.type(1), len(dh)
    reset, update, candidate, _ = _parts(gates, units)
    dreset, dupdate, dcandidate, _ = _parts(da, units)
    for u in range(units):
        dcandidate[u] = dh[u] * (one - update[u]) * (one - candidate[u] * candidate[u])
    _through_sigmoid(reset, dcandidate, recalled, dreset)
    for u in range(units):
        dupdate[u] = dh[u] * (h[u] - candidate[u]) * update[u] * (one - update[u])
    copy(da, dr[: 2 * units])
    times(dcandidate, reset, dr[2 * units :])
    for u in range(units):
        dh[u] *= update[u]


@kernel
def _parts(z: Array, units: int) -> Any:
    return z[:units], z[units : 2 * units], z[2 * units : 3 * units], z[3 * units :]


@kernel
def _sigmoid(values: Array) -> None:
    one = values.dtype.type(1)
    for u in range(len(values)):
        values[u] = one / (one + functions.exp(-values[u]))


@kernel
def _tanh(values: Array) -> None:
    for u in range(len(values)):
        values[u] = functions.tanh(values[u])


@kernel
def _through_sigmoid(gate: Array, upstream: Array, factor: Array, result: Array) -> None:
    """The gradient at a gate's input, where the gate multiplies `factor`."""
    one = gate.dtype.type(1)
    for u in range(len(gate)):
        result[u] = upstream[u] * factor[u] * gate[u] * (one - gate[u])


@kernel
def _longest(lengths: Array, steps: int) -> int:
    longest = 0 if len(lengths) else steps
    for length in lengths:
        longest = max(longest, length)
    return longest


@kernel
def _packed(matrix: Array) -> Array:
    """The matrix's panels, one under the other."""
    depth, columns = matrix.shape
    panels = zero_matrix(matrix, padded(columns) // WIDTH * depth, WIDTH)
    pack(matrix, panels, depth)
    return panels


@kernel
def _times_packed(a: Array, panels: Array, c: Array, add: bool, step: int) -> None:
    """Each step starts with the panels that the last one ended with, which are still cached."""
    for index in range(0, c.shape[1], WIDTH):
        left = c.shape[1] - WIDTH - index if step % 2 else index
        times_panel(a, panels[left // WIDTH * a.shape[1] :, :WIDTH], c[:, left:], add)
