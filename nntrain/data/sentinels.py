"""Recognising a number, such as -999, that stands for "not measured"."""

import re

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.types import Array

_NINES = re.compile(r"-9+(\.9+)?|99+(\.9+)?")
_MOST_CODES = 3


def find_sentinel(values: Array, nines_only: bool = False) -> tuple[str, int] | None:
    """An extreme value that lies apart from all the others, and how often it occurs."""
    ends = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    low, high = (bool(_NINES.fullmatch(f"{end:.7g}")) for end in ends)
    if nines_only and not (low or high):
        return None
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(levels) < 3:
        return None
    for step, is_nines, other_is_nines in ((1, low, high), (-1, high, low)):
        # From this end inwards. There may be a few codes, and one at the other end too.
        ordered, times = levels[::step][: len(levels) - other_is_nines], counts[::step]
        for codes in range(1, min(_MOST_CODES, len(ordered) - 2) + 1):
            if codes > 1 and times[:codes].min() < 2:
                break
            if (is_nines or not nines_only) and _lie_apart(ordered, codes, times[0], is_nines):
                return f"{ordered[0]:.7g}", int(times[0])
    return None


def _lie_apart(ordered: Array, codes: int, count: int, is_nines: bool) -> bool:
    """Whether the first `codes` values are apart from the rest. The very first has `count` rows."""
    value, rest = ordered[0], ordered[codes:]
    gap, spread, varied = abs(rest[0] - ordered[codes - 1]), np.ptp(rest), len(rest) > 10
    only_negative = codes == 1 and value < 0 <= rest.min() and count > 1 and gap > 1
    if is_nines:
        spreads = 10 if count == 1 or not varied else 0.5 if value < 0 else 1
        return bool(only_negative or gap > spreads * spread)
    usual = count > 2 and varied and not np.any(ordered[:codes] == 0)
    return bool(usual and (only_negative or gap > 2.5 * spread))


def refuse_sentinel(values: Array, place: str, subject: str, fix: str) -> None:
    """`fix` says how to mark the value as a gap, with {} for the value."""
    if found := find_sentinel(values):
        value, count = found
        raise InputError(
            f"{place}: {subject} holds {value} in {count:,} of {len(values):,} rows, apart from "
            f'all its other values. If it means "not measured", {fix.format(value)}. If it is a '
            "real value, set data.missing to []."
        )
