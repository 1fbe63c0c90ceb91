"""One head at a time, and within it one block of queries at a time.

A block's scores are held transposed, with a row for each key and a column for each query. A row is
then one vector, so softmax's maxima and sums run down the columns, for all the queries at once.
"""

import math
from typing import Any

import numpy as np

from nntrain.core.types import Array
from nntrain.engine import draws, functions
from nntrain.engine.kernels import kernel
from nntrain.engine.primitives import clear, exp_of_logits
from nntrain.engine.products.panels import WIDTH, copy_corner, padded, times_panel, zero_matrix
from nntrain.engine.vectors import LANES, larger, load, put, zeros


@kernel
def forward(
    qkv: Array,
    heads: Array,
    log_sums: Array,
    turns: Array,
    lengths: Array,
    causal: bool,
    rate: float,
    key: Array,
    start: int,
    stop: int,
) -> None:
    """`start` and `stop` count through the heads of all the samples."""
    _, count, steps = log_sums.shape
    d = heads.shape[2] // count
    q, k, v = _matrices(qkv, padded(steps), padded(d))
    scores, kept, _ = _matrices(qkv, steps, WIDTH)
    queries, result, row = _matrices(qkv, max(d, 2), WIDTH)
    hidden = _causal_mask(qkv)
    for index in range(start, stop):
        sample, head = index // count, index % count
        length = lengths[sample] if len(lengths) else steps
        _pack(qkv[sample], head, d, turns, q, k, v)
        out = heads[sample, :, head * d : (head + 1) * d]
        out[length:] = 0
        for first in range(0, length, WIDTH):
            keys = min(length, first + WIDTH) if causal else length
            weights = _scores(q, k, d, first, keys, causal, hidden, queries, scores)
            tops = load(weights, 0, WIDTH)
            for j in range(keys):
                tops = larger(load(weights, j * WIDTH, WIDTH), tops)
            _exponentiate(weights, tops)
            sums = zeros(weights, WIDTH)
            for j in range(keys):
                sums += load(weights, j * WIDTH, WIDTH)
            put(row, 0, sums)
            put(row, WIDTH, tops)
            for i in range(min(WIDTH, steps - first)):
                log_sums[sample, head, first + i] = row[1, i] + functions.log(row[0, i])
            for i in range(WIDTH):
                row[0, i] = 1 / row[0, i]
            if rate:
                _draw_kept(kept[:keys].ravel(), key, (index * steps + first) * steps, steps, rate)
                for j in range(0, keys * WIDTH, WIDTH):
                    put(weights, j, load(weights, j, WIDTH) * load(kept, j, WIDTH))
            times_panel(v[:keys, :d].T, weights[:, :WIDTH], result[:, :WIDTH], False)
            for j in range(0, d * WIDTH, WIDTH):
                put(result, j, load(result, j, WIDTH) * load(row, 0, WIDTH))
            copy_corner(result[:d, :WIDTH].T, out[first:, :d])


@kernel
def backward(
    qkv: Array,
    heads: Array,
    log_sums: Array,
    dheads: Array,
    dqkv: Array,
    turns: Array,
    lengths: Array,
    causal: bool,
    rate: float,
    key: Array,
    start: int,
    stop: int,
) -> None:
    """Softmax's backward needs sum(P dP) for each query, which equals the far shorter sum(H dH)."""
    _, count, steps = log_sums.shape
    width = heads.shape[2]
    d = width // count
    q, k, v = _matrices(qkv, padded(steps), padded(d))
    dq, dk, dv = _matrices(qkv, padded(steps), padded(d))
    dh = zero_matrix(qkv, padded(steps), padded(d))
    scores, kept, dscores = _matrices(qkv, steps, WIDTH)
    queries, result, row = _matrices(qkv, max(d, 2), WIDTH)
    hidden = _causal_mask(qkv)
    for index in range(start, stop):
        sample, head = index // count, index % count
        length, left = lengths[sample] if len(lengths) else steps, head * d
        _pack(qkv[sample], head, d, turns, q, k, v)
        copy_corner(dheads[sample, :, left : left + d], dh[:, :d])
        for gradient in (dq, dk, dv):
            clear(gradient.ravel())
        for first in range(0, length, WIDTH):
            keys, block = (
                min(length, first + WIDTH) if causal else length,
                min(WIDTH, length - first),
            )
            for i in range(block):
                row[0, i] = log_sums[sample, head, first + i]
                row[1, i] = _dot(heads[sample, first + i, left : left + d], dh[first + i])
            weights = _scores(q, k, d, first, keys, causal, hidden, queries, scores)
            _exponentiate(weights, load(row, 0, WIDTH))
            copy_corner(dh[first : first + WIDTH, :d].T, queries[:, :WIDTH])
            times_panel(v[:keys, :d], queries[:, :WIDTH], dscores[:, :WIDTH], False)
            if rate:
                _draw_kept(kept[:keys].ravel(), key, (index * steps + first) * steps, steps, rate)
            for j in range(0, keys * WIDTH, WIDTH):
                p, dp = load(weights, j, WIDTH), load(dscores, j, WIDTH)
                if rate:
                    dp = dp * load(kept, j, WIDTH)
                    put(weights, j, p * load(kept, j, WIDTH))
                put(dscores, j, p * (dp - load(row, WIDTH, WIDTH)))
            for column in range(0, d, WIDTH):
                times_panel(weights[:, :block], dh[first:, column:], dv[:, column:], True)
                times_panel(dscores[:keys, :block], q[first:, column:], dk[:, column:], True)
            times_panel(k[:keys, :d].T, dscores[:, :WIDTH], result[:, :WIDTH], False)
            copy_corner(result[:d, :block].T, dq[first:, :d])
        rotate(dq[:steps, :d], turns, -1, 1 / math.sqrt(d), dqkv[sample, :, left:])
        rotate(dk[:steps, :d], turns, -1, 1.0, dqkv[sample, :, width + left :])
        copy_corner(dv[:steps, :d], dqkv[sample, :, 2 * width + left :])


@kernel
def _matrices(like: Array, rows: int, columns: int) -> Any:
    three = zero_matrix(like, 3 * rows, columns)
    return three[:rows], three[rows : 2 * rows], three[2 * rows :]


@kernel
def _causal_mask(like: Array) -> Array:
    """A vector that is loaded from WIDTH - n hides a key from the first n queries."""
    hidden = zero_matrix(like, 2, WIDTH)
    hidden[0] = -np.inf
    return hidden


@kernel
def _pack(qkv: Array, head: int, d: int, turns: Array, q: Array, k: Array, v: Array) -> None:
    """Copy one head's q, k and v out of a sample. q takes the scores' factor of 1 / sqrt(d)."""
    width, left = qkv.shape[1] // 3, head * d
    rotate(qkv[:, left : left + d], turns, 1, 1 / math.sqrt(d), q[:, :d])
    rotate(qkv[:, width + left : width + left + d], turns, 1, 1.0, k[:, :d])
    copy_corner(qkv[:, 2 * width + left :], v[:, :d])


@kernel
def _scores(
    q: Array,
    k: Array,
    d: int,
    first: int,
    keys: int,
    causal: bool,
    hidden: Array,
    queries: Array,
    scores: Array,
) -> Array:
    copy_corner(q[first : first + WIDTH, :d].T, queries[:, :WIDTH])
    times_panel(k[:keys, :d], queries[:, :WIDTH], scores[:, :WIDTH], False)
    for j in range(first + 1, keys if causal else 0):
        masked = load(scores, j * WIDTH, WIDTH) + load(hidden, WIDTH - (j - first), WIDTH)
        put(scores, j * WIDTH, masked)
    return scores[:keys]


@kernel
def _exponentiate(scores: Array, shifts: Any) -> None:
    for j in range(0, scores.size, WIDTH):
        put(scores, j, load(scores, j, WIDTH) - shifts)
    exp_of_logits(scores.ravel())


@kernel
def _draw_kept(kept: Array, key: Array, start: int, steps: int, rate: float) -> None:
    """Each weight's factor under dropout. Positions count as if the queries were the rows."""
    word, drawn = np.uint32, draws.prepared(key, start, rate)
    scale, zero = kept.dtype.type(1 / (1 - rate)), kept.dtype.type(0)
    for n in range(len(kept)):
        query, row = word(word(n) % word(WIDTH)), word(word(n) // word(WIDTH))
        position = np.add(np.multiply(query, word(steps)), row)
        kept[n] = scale if draws.is_kept(position, drawn) else zero


@kernel
def _dot(a: Array, b: Array) -> Any:
    total = a.dtype.type(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def rotate(u: Array, turns: Array, direction: int, factor: float, result: Array) -> None:
    """Scale each row of u, and turn its pairs by its row of `turns`, unless that is empty."""
    real, (steps, d) = u.dtype.type, u.shape
    u_row, result_row = u.strides[0] // u.itemsize, result.strides[0] // u.itemsize
    half, along, across = d // 2, real(factor), real(direction * factor)
    for step in range(steps):
        at, to = step * u_row, step * result_row
        if not len(turns):
            for i in range(0, d - d % LANES, LANES):
                put(result, to + i, along * load(u, at + i, LANES))
            for i in range(d - d % LANES, d):
                result[step, i] = along * u[step, i]
            continue
        for i in range(0, half - half % LANES, LANES):
            a, b = load(u, at + i, LANES), load(u, at + half + i, LANES)
            cos = along * load(turns, step * d + i, LANES)
            sin = across * load(turns, step * d + half + i, LANES)
            put(result, to + i, a * cos - b * sin)
            put(result, to + half + i, a * sin + b * cos)
        for i in range(half - half % LANES, half):
            one, other = u[step, i], u[step, half + i]
            cosine, sine = along * turns[step, i], across * turns[step, half + i]
            result[step, i] = one * cosine - other * sine
            result[step, half + i] = one * sine + other * cosine
