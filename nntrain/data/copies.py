"""Finding rows that are copies of each other. Split at random, they would flatter the score."""

from collections.abc import Iterator

import numpy as np

from nntrain.core.notices import notices
from nntrain.core.types import Array
from nntrain.data.dataset import Dataset, Text, subsample

_BLOCK_BYTES = 1 << 18
_SAMPLE_ROWS = 5_000
_TIMES_CHANCE = 2
"""Equal rows count as copies if they are this many times as common as chance would make them."""
FEW_ROWS = 10
_COPIED_TOKENS, _HASHED_TOKENS = 32, 1 << 14


def find_copies(data: Dataset, by_chance: bool = True) -> Array | None:
    """A number for each row, which it shares with its copies. None if there are no copies.

    Equal inputs are not always copies. With a few columns of a few values each, new rows will
    repeat the training rows too, and holding out whole combinations would only harm the model.
    Without `by_chance`, the rows hold texts or images, which no chance makes equal.
    """
    hashes = row_hashes(data.x)
    ordered = np.sort(hashes)
    if not len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        return None
    rows = np.flatnonzero(repeated[np.searchsorted(repeated[:-1], hashes)] == hashes)
    _, first, group, sizes = np.unique(
        hashes[rows], return_index=True, return_inverse=True, return_counts=True
    )
    originals = rows[first[group]]
    equal, pairs = np.sum(sizes * (sizes - 1.0)) / 2, len(data) * (len(data) - 1.0) / 2
    if by_chance and _chance_explains(equal, pairs, data.x):
        return None
    # Many rows with one input and unlike targets are separate observations of a common case.
    differs = (data.y[rows] != data.y[originals]).reshape(len(rows), -1).any(axis=1)
    observed = (sizes > FEW_ROWS) & (np.bincount(group, differs) > 0)
    if sizes[observed].sum() > len(rows) / 2:
        notices.info(
            f"{len(rows):,} rows repeat only {len(sizes):,} different inputs. Their targets vary, "
            "so they are not taken for copies, and the score holds for inputs already seen."
        )
        return None
    too_many_for_a_fold = sizes > max(FEW_ROWS, len(data) / 5)
    if not (together := ~(observed | too_many_for_a_fold)[group]).any():
        return None
    copies = np.arange(len(data))
    copies[rows[together]] = originals[together]
    return copies


def sharing_a_cell(cells: Array, y: Array) -> Array:
    """Like `find_copies`, for one column of texts or images. A row with the same photo as another
    would flatter the score whatever else it holds, but a text that many rows have is a category.
    """
    _, first, group, sizes = np.unique(
        cells, return_index=True, return_inverse=True, return_counts=True, equal_nan=False
    )
    differs = np.bincount(group, (y != y[first[group]]).reshape(len(y), -1).any(axis=1)) > 0
    together = (sizes <= FEW_ROWS) | (~differs & (sizes <= len(y) / 5))
    return np.where(together[group], first[group], np.arange(len(y)))


def copied_from(train: Array, copies: Array | None, other: Array, by_chance: bool = True) -> Array:
    """Which rows of `other` are copies of rows of `train`, whose own `copies` are known."""
    levels, first, counts = np.unique(row_hashes(train), return_index=True, return_counts=True)
    hashes = row_hashes(other.astype(train.dtype, copy=False))
    found = np.searchsorted(levels[:-1], hashes)
    matches = np.where(levels[found] == hashes, counts[found], 0)
    equal, pairs = matches.sum(), len(train) * len(other)
    if not equal or (by_chance and _chance_explains(equal, pairs, train)):
        return np.zeros(len(other), bool)
    is_common_case = matches > FEW_ROWS
    if copies is not None:
        is_common_case &= np.bincount(copies, minlength=len(train))[first[found]] < 2
    return np.asarray((matches > 0) & ~is_common_case)


def joined(groups: Array, copies: Array) -> Array:
    """Merge the groups that share a copy, unless that chains most rows into one group."""
    merged = groups
    for _ in range(20):
        before = merged
        for key in (copies, groups):
            lowest = np.full(len(key), len(key))
            np.minimum.at(lowest, key, merged)
            merged = lowest[key]
        if np.array_equal(merged, before):
            largest, limit = np.bincount(merged).max(), 2 * int(np.bincount(groups).max())
            return merged if largest <= max(limit, len(groups) / 10) else groups
    return groups


def row_hashes(x: Array) -> Array:
    """A 64-bit hash of each row's bytes."""
    rows = x.reshape(len(x), -1)
    word = next(size for size in (8, 4, 2, 1) if rows[0].nbytes % size == 0)
    factors = np.random.default_rng(0).integers(1 << 63, size=rows[0].nbytes // word) | 1
    hashes = np.empty(len(rows), np.uint64)
    step = max(1, _BLOCK_BYTES // (8 * len(factors)))
    for start in range(0, len(rows), step):
        words = np.ascontiguousarray(rows[start : start + step]).view(f"u{word}").astype(np.uint64)
        # Products carry bits only upwards, and whole numbers as floats differ only in high bits.
        for shift in (32, 29):
            words ^= words >> shift
            words *= factors.view(np.uint64)
        words ^= words >> 32
        hashes[start : start + step] = np.einsum("ij->i", words)
    return hashes


def _chance_explains(equal: float, pairs: float, x: Array) -> bool:
    """Whether so many of the pairs of rows could be equal, if the columns were independent."""
    sample = x[subsample(np.arange(len(x)), min(_SAMPLE_ROWS, max(200, (1 << 24) // x[0].size)))]
    expected = pairs
    for column in sample.reshape(len(sample), -1).T:
        counts = np.unique(column, return_counts=True)[1]
        expected *= np.sum(counts * (counts - 1.0)) / max(len(sample) * (len(sample) - 1), 1)
        if equal > _TIMES_CHANCE * expected + 2 * np.sqrt(expected):
            return False
    return True


def copied_windows(text: Text, enough: int) -> Array:
    """Which windows begin with a long run of tokens that has already appeared, at any offset.

    The search goes back from the end, and stops when it has passed `enough` that do not.
    """
    is_copy, count = np.zeros(len(text), bool), 2 * enough
    while len(text.tokens) > _COPIED_TOKENS:
        starts = np.arange(max(0, len(text) - count), len(text)) * text.x.shape[1]
        is_copy[-len(starts) :] = found = _appeared_earlier(text.tokens, starts)
        if count >= len(text) or np.sum(~found) >= enough:
            break
        count *= 8
    return is_copy


def _appeared_earlier(tokens: Array, starts: Array) -> Array:
    starts = np.minimum(starts, len(tokens) - _COPIED_TOKENS)
    runs = np.concatenate(
        [
            hashes[starts[slice(*np.searchsorted(starts, [first, first + len(hashes)]))] - first]
            for first, hashes in _run_hashes(tokens, starts[0])
        ]
    )
    wanted, run_of = np.unique(runs, return_inverse=True)
    # A table of the hashes' top bits rules out most places, as a search for each would be slow.
    bits = min((32 * len(wanted)).bit_length(), 27)
    maybe, shift = np.zeros(1 << bits, bool), np.uint64(64 - bits)
    maybe[wanted >> shift] = True
    earliest = np.full(len(wanted), len(tokens))
    for first, hashes in _run_hashes(tokens):
        places = np.flatnonzero(maybe.take((hashes >> shift).view(np.int64)))
        found = np.searchsorted(wanted[:-1], hashes[places])
        equal = wanted[found] == hashes[places]
        np.minimum.at(earliest, found[equal], first + places[equal])
    return np.asarray(earliest[run_of] < starts)


def _run_hashes(tokens: Array, start: int = 0) -> Iterator[tuple[int, Array]]:
    """A hash of the run that starts at each token, in blocks. Each round doubles the run."""
    for first in range(start, len(tokens) - _COPIED_TOKENS + 1, _HASHED_TOKENS):
        hashes = tokens[first : first + _HASHED_TOKENS + _COPIED_TOKENS - 1].astype(np.uint64)
        factor, length = 0x9E3779B97F4A7C15, 1
        while length < _COPIED_TOKENS:
            hashes = hashes[:-length] * np.uint64(factor) + hashes[length:]
            factor, length = factor**2 % 2**64, 2 * length
        yield first, hashes * np.uint64(factor)
