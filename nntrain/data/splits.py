"""Which rows train each member, and which validate it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from nntrain.core.errors import SettingError
from nntrain.core.types import Array
from nntrain.core.wording import counted
from nntrain.data.dataset import Dataset, Text
from nntrain.data.encoding.target_means import INNER_FOLDS
from nntrain.tasks import Task

MOST_HELD_WINDOWS = 20_000
NOT_FOR_TEXT = "does not suit language, which validates on the end of the text. Remove it."
_RUN_BYTES = 1 << 16
_RUNS_IN_WINDOW = 2048
_LATEST_SHARE = 0.3
"""Folds by time divide this latest share of the rows, so each member sees most of the past."""


@dataclass(frozen=True)
class Fold:
    train: Array
    validation: Array
    repeats: int | None = None
    """The fold whose training this one repeats, on all rows."""

    @staticmethod
    def where(train: Array, validation: Array) -> Fold:
        """Make a fold from two masks. Row numbers take the smallest type that holds them."""
        rows = np.arange(len(train), dtype=np.min_scalar_type(-len(train) - 1))
        return Fold(rows[train], rows[validation])


def split_rows(
    data: Dataset, task: Task, method: str, share: float, folds: int, seed: int
) -> list[Fold]:
    """One fold that holds out `share` of the rows, or `folds` that each hold out their own."""
    rows = len(data)
    if folds == 1 and not share:
        return [Fold(np.arange(rows), np.arange(0))]
    rng = np.random.default_rng([seed, 0])
    if method == "time":
        result = _by_time(data, share if folds == 1 else _LATEST_SHARE, folds)
    else:
        if method == "group":
            held_by = _by_group(data, share, folds, rng)
        else:
            strata = task.strata(data.y) if method == "stratified" else np.zeros(rows, np.int16)
            if data.groups is None:
                held_by = _by_stratum(strata, share, folds, rng)
            else:
                held_by = _by_stratum_in_groups(strata, data.groups, share, folds, rng)
        result = [Fold.where(held_by != fold, held_by == fold) for fold in range(folds)]
    if all(len(fold.train) and len(fold.validation) for fold in result):
        return result
    key = data.split_key if method == "time" else data.groups
    if key is None:
        found = counted(rows, "row")
    else:
        found = counted(len(np.unique(key)), "time" if method == "time" else "group")
        if method not in ("time", "group"):
            found += " of rows that stay together"
    if folds > 1:
        raise SettingError(f"is too many for {found}. Use fewer.", ("training", "folds"))
    raise SettingError(f"cannot be held out of {found}. Set it to 0.", ("data", "validation"))


def split_text(text: Text, share: float, folds: int) -> Fold:
    """The last windows that copy no earlier text validate, and all before them train."""
    if folds > 1:
        raise SettingError(NOT_FOR_TEXT, ("training", "folds"))
    rows = np.arange(len(text))
    if not share:
        return Fold(rows, rows[:0])
    novel = rows if text.is_copy is None else rows[~text.is_copy]
    held = novel[-min(max(1, round(share * len(novel))), len(novel) - 1, MOST_HELD_WINDOWS) :]
    return Fold(rows[: held[0]], held)


def stratified_parts(data: Dataset, rows: Array, task: Task, count: int) -> Array:
    """Divide `rows` into `count` similar parts, and return each row's part."""
    strata, rng = task.strata(data.y[rows]), np.random.default_rng(0)
    if data.groups is None:
        return _by_stratum(strata, 0, count, rng)
    return _by_stratum_in_groups(strata, data.groups[rows], 0, count, rng)


def most_folds(data: Dataset, method: str) -> int:
    """How many folds the groups, or the latest times, can fill."""
    key = data.groups
    if method == "time" and (times := data.split_key) is not None:
        key = times[times > np.quantile(times, 1 - _LATEST_SHARE)]
    return max(1, len(data) if key is None else len(np.unique(key)))


def inner_folds(data: Dataset, by_position: bool) -> Array:
    """Deal rows, or whole groups, at random. Format 1 dealt them `by_position`."""
    if by_position:
        return (np.arange(len(data)) % INNER_FOLDS).astype(np.uint8)
    dealt = np.random.default_rng(0).integers(INNER_FOLDS, size=len(data), dtype=np.uint8)
    return dealt if data.groups is None else np.asarray(dealt[data.groups])


def shuffled(rows: Array, rng: np.random.Generator, x: Array, memory_mb: float) -> Array:
    """The order of the rows in one epoch.

    Data past the memory budget is read from disk, where random access is slow. For such data,
    runs of neighbouring rows are shuffled first, and then the rows within windows of many runs.
    """
    if x.nbytes <= memory_mb * 1e6:
        return rng.permutation(rows)
    run = max(1, min(_RUN_BYTES // x[0].nbytes, len(rows) // _RUNS_IN_WINDOW))
    starts = rng.permutation(np.arange(0, len(rows), run))
    order, filled = np.empty_like(rows), 0
    for window in np.array_split(starts, max(1, len(starts) // _RUNS_IN_WINDOW)):
        positions = np.add.outer(window, np.arange(run)).ravel()
        positions = rng.permutation(positions[positions < len(rows)])
        order[filled : filled + len(positions)] = rows[positions]
        filled += len(positions)
    return order


def _by_stratum_in_groups(
    strata: Array, groups: Array, share: float, folds: int, rng: np.random.Generator
) -> Array:
    """Deal whole groups. Each belongs to the stratum of one of its rows, chosen at random."""
    sizes = np.bincount(groups)
    group, sizes = (np.cumsum(sizes > 0) - 1)[groups], sizes[sizes > 0]
    order, own = rng.permutation(len(strata)), np.empty(len(sizes), strata.dtype)
    own[group[order]] = strata[order]
    return np.asarray(_by_stratum(own, share, folds, rng, sizes)[group])


def _by_stratum(
    strata: Array, share: float, folds: int, rng: np.random.Generator, sizes: Array | None = None
) -> Array:
    rng.shuffle(order := np.arange(len(strata), dtype=np.min_scalar_type(-len(strata) - 1)))
    if sizes is not None:  # Dealing from the largest down keeps the folds near one size.
        order = order[np.argsort(-sizes[order], kind="stable")]
    order = order[np.argsort(strata[order], kind="stable")]
    held_by = np.full(len(strata), -1, np.int8)
    if folds > 1:
        held_by[order] = np.arange(len(order)) % folds
        return held_by
    # Each stratum's first row trains, so that no class is lost; the rest are taken evenly.
    spare = order[1:][strata[order[1:]] == strata[order[:-1]]]
    wanted = min(max(1, round(share * len(order))), len(spare))
    held_by[spare[((np.arange(wanted) + 0.5) * len(spare) / max(wanted, 1)).astype(int)]] = 0
    return held_by


def _by_group(data: Dataset, share: float, folds: int, rng: np.random.Generator) -> Array:
    assert data.groups is not None
    _, group, sizes = np.unique(data.groups, return_inverse=True, return_counts=True)
    order = rng.permutation(len(sizes))
    held_by = np.full(len(sizes), -1)
    if folds > 1:  # Dealing from the largest down keeps the folds near one size.
        held_by[order[np.argsort(-sizes[order], kind="stable")]] = np.arange(len(sizes)) % folds
    else:
        nearest = np.abs(np.cumsum(sizes[order]) - share * len(data)).argmin()
        held_by[order[: min(int(nearest) + 1, len(sizes) - 1)]] = 0
    result: Array = held_by[group]
    return result


def _by_time(data: Dataset, share: float, folds: int) -> list[Fold]:
    """Each member trains only on rows from strictly before its validation rows."""
    assert data.split_key is not None
    times, rank, sizes = np.unique(data.split_key, return_inverse=True, return_counts=True)
    wanted = len(data) * (1 - share + share * np.arange(folds) / folds)
    cuts = [len(times)]
    for cut in np.searchsorted(np.cumsum(sizes), wanted, side="right")[::-1]:
        cuts.insert(0, min(max(int(cut), 1), cuts[0] - 1))
    earliest = rank
    if data.groups is not None:  # A copy of a row that the member trains on cannot validate it.
        np.minimum.at(first := np.full(len(rank), len(times)), data.groups, rank)
        earliest = first[data.groups]
        if len(times) > 1 and earliest.max() < cuts[-2]:
            message = "finds only copies of earlier rows among the latest. Delete the copies."
            raise SettingError(message, ("data", "split"))
    return [
        Fold.where(rank < start, (start <= earliest) & (rank < stop))
        for start, stop in pairwise(cuts)
    ]
