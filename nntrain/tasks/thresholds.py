"""Choosing the probability from which a row is flagged."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.types import Array
from nntrain.core.wording import quoted
from nntrain.tasks.metrics import threshold_counts

METRICS = "f1", "macro_f1", "accuracy", "balanced_accuracy"
FORMS = (
    f"between 0 and 1, one of {', '.join(METRICS)}, or a floor such as recall=0.9 or precision=0.8"
)
_FLOOR = re.compile(r"(recall|precision) *(?:>=|=|:) *(0?\.\d+|1(?:\.0*)?)")
_MOST_POINTS = 1000
_LISTED = 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9

Curve = tuple[tuple[float, int, int], ...]
"""Falling thresholds, each with the true and the false positives that reach it."""


def read_threshold(given: Any) -> float | str:
    """A probability, or a rule for finding one. Anything else is a ValueError."""
    text = str(given).strip().lower()
    if text in METRICS or _FLOOR.fullmatch(text):
        return text
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise ValueError(f"must be {FORMS}, but is {quoted(given)}.")


def curve_of(is_positive: Array, probabilities: Array) -> Curve:
    """Each threshold lies midway between two observed probabilities."""
    levels, hits, alarms = threshold_counts(is_positive, probabilities)
    middles = (levels + np.append(levels[1:], 0)) / 2
    kept = np.arange(len(levels))
    if len(kept) > _MOST_POINTS:  # Only a new hit can make a threshold better than the last.
        gaining = np.flatnonzero(np.diff(hits, prepend=0))
        kept = np.union1d(gaining[:: 1 + len(gaining) // _MOST_POINTS], [*gaining[-1:], kept[-1]])
    return tuple(
        zip(middles[kept].tolist(), hits[kept].tolist(), alarms[kept].tolist(), strict=True)
    )


def threshold_for(wanted: float | str, curve: Curve) -> float:
    if not isinstance(wanted, str):
        return wanted
    if not curve:
        raise InputError(
            f"A threshold for {wanted} is found on validation rows, which this model has no record "
            "of. Give a probability."
        )
    thresholds, hits, alarms = np.array(curve).T
    positives, negatives = hits[-1], alarms[-1]
    if not positives or not negatives:
        return 0.5
    precision = hits / (hits + alarms)
    if floor := _FLOOR.fullmatch(wanted):
        if floor[1] == "recall":
            return float(thresholds[np.argmax(hits / positives >= float(floor[2]))])
        if precision.max() < float(floor[2]):
            raise InputError(
                f"No threshold gives {wanted} on validation rows: the most is "
                f"{precision.max():.3f}. Ask for less."
            )
        return float(thresholds[np.argmax(hits * (precision >= float(floor[2])))])
    rejections, errors = negatives - alarms, alarms + positives - hits
    f1 = 2 * hits / (2 * hits + errors)
    score = {
        "f1": f1,
        "macro_f1": f1 + 2 * rejections / (2 * rejections + errors),
        "accuracy": hits + rejections,
        "balanced_accuracy": hits / positives + rejections / negatives,
    }[wanted]
    return float(thresholds[score.argmax()])


def threshold_table(
    is_positive: Array, probabilities: Array, in_use: float
) -> list[dict[str, Any]]:
    rows = []
    for threshold in sorted({*_LISTED, in_use}):
        flagged = probabilities >= threshold
        count, hits = int(flagged.sum()), int(is_positive[flagged].sum())
        rows.append(
            {
                "threshold": threshold,
                "precision": hits / count if count else None,
                "recall": hits / int(is_positive.sum()) if is_positive.any() else None,
                "flagged": count,
            }
        )
    return rows
