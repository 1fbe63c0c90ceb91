"""Recognising a number, such as -999, that stands for "not measured"."""

import re

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.types import Array

_NINES = re.compile(r"-9+(\.9+)?|99+(\.9+)?")


def find_sentinel(values: Array, nines_only: bool = False) -> tuple[str, int] | None:
    """An extreme value that lies apart from all the others, and how often it occurs."""
    ends = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    if nines_only and not any(_NINES.fullmatch(f"{end:.7g}") for end in ends):
        return None
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(levels) < 3:
        return None
    spelled = {end: f"{levels[end]:.7g}" for end in (0, -1)}
    nines = {end: bool(_NINES.fullmatch(text)) for end, text in spelled.items()}
    for end, other in ((0, -1), (-1, 0)):
        rest = np.delete(levels, [end, other] if nines[other] else [end])
        gap, spread = np.abs(rest - levels[end]).min(), np.ptp(rest)
        repeats, varied = counts[end] > 1, len(rest) > 10
        only_negative = levels[end] < 0 <= rest[0] and repeats and varied
        if nines[end]:
            found = only_negative or gap > (spread if repeats and varied else 10 * spread) > 0
        else:
            apart = counts[end] > 2 and varied and levels[end] != 0 and gap > 5 * spread
            found = not nines_only and (apart or (only_negative and levels[end] == -1 and gap > 1))
        if found:
            return spelled[end], int(counts[end])
    return None


def refuse_sentinel(values: Array, place: str, subject: str, fix: str) -> None:
    """`fix` says how to mark the value as a gap, with {} for the value."""
    if found := find_sentinel(values):
        value, count = found
        raise InputError(
            f"{place}: {subject} holds {value} in {count:,} of {len(values):,} rows, apart from "
            f'all its other values. If it means "not measured", {fix.format(value)}. If it is a '
            "real value, set data.missing to []."
        )
