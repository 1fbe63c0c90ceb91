"""Judging one gradient, and naming the mistake where it follows a known pattern."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from nntrain.core.types import Array
from nntrain.gradcheck.probing import TOLERANCE, Prober, Slopes
from nntrain.gradcheck.verdicts import Finding

Repair = tuple[str, Array]
"""A possible mistake in words, and what the gradient would be without it."""


class Gradient(NamedTuple):
    name: str
    """As a verdict names it: "dx", or the parameter's name."""
    spelled: str
    """As the layer's code names it, such as "own.grad.w"."""
    values: Array
    """The array that it is the gradient at. Changing it changes what forward gives."""
    claimed: Array
    """What the passes give when all the arrays for results are first filled with NaN."""
    compute: Callable[[float], Array]
    """Gives the same for another filling."""


def judge(
    gradient: Gradient,
    prober: Prober,
    rows: int,
    most_elements: int,
    repairs: Iterable[Repair] = (),
) -> Finding:
    """`repairs` are tried only if the gradient is wrong."""
    name, spelled, values, claimed, compute = gradient
    if not np.isfinite(claimed).all():
        if fault := writing_fault(spelled, compute):
            return Finding("fail", fault, name)
        place = _element(spelled, int(np.argmin(np.isfinite(claimed))), values)
        return Finding("fail", f"{place} is not finite, though the output is.", name)
    slopes = prober.slopes(values, most_elements)
    errors = slopes.errors(claimed)
    worst = float(np.fmax.reduce(errors))
    if slopes.fit(claimed):
        return Finding("pass", "", name, worst)
    if not worst > TOLERANCE:
        clear = f"{np.isfinite(errors).sum()} of {len(errors)}"
        return Finding("inconclusive", f"{name}: only {clear} probes were clear of kinks.", name)
    index, slope = prober.worst_element(values, claimed, slopes.directions[np.nanargmax(errors)])
    example = (
        f"{_element(spelled, index, values)} is {claimed.flat[index]:.6g}, but finite "
        f"differences give {slope:.6g}."
    )
    if name in ("dx", "dy"):
        example += f" There, {name[1]} is {values.flat[index]:.3g}."
    pattern = _pattern(claimed, slopes, rows, repairs)
    return Finding("fail", f"{spelled} {pattern} {example}" if pattern else example, name, worst)


def writing_fault(spelled: str, compute: Callable[[float], Array]) -> str | None:
    """See whether a result depends on what its array held before, which it never should."""
    from_zeros, from_ones = compute(0.0), compute(1.0)
    if np.array_equal(from_zeros, from_ones, equal_nan=True):
        return None
    untouched = (from_zeros == 0) & (from_ones == 1)
    if untouched.all():
        return (
            f"{spelled} is never written. Write into it with {spelled}[...] = result: "
            f"{spelled} = result only rebinds the name, and what a pass returns is not used."
        )
    if np.allclose(from_ones - from_zeros, 1):
        return f"{spelled} is added to, but it holds old values. Overwrite it, or zero it first."
    if untouched.any():
        return f"Part of {spelled} is never written, and keeps old values. Zero it first."
    return f"{spelled} depends on the old values in the arrays for results. Overwrite them first."


def _pattern(claimed: Array, slopes: Slopes, rows: int, repairs: Iterable[Repair]) -> str | None:
    if not claimed.any():
        return "is zero everywhere."
    if np.all(np.abs(slopes.measured) <= slopes.noise):
        return "should be zero: a small change here does not change the output."
    smooth = np.isfinite(slopes.errors(claimed))
    ours, right = slopes.claimed(claimed)[smooth], slopes.measured[smooth]
    factor = float(ours @ right / (right @ right))
    if len(right) > 1 and factor and slopes.fit(claimed / factor):
        return _spell_factor(factor, rows)
    for tried in (_rearrangements(claimed), repairs):
        for mistake, repaired in tried:
            if slopes.fit(repaired):
                return mistake
    return None


def _spell_factor(factor: float, rows: int) -> str:
    def is_near(value: float) -> bool:
        return math.isclose(abs(factor), value, rel_tol=TOLERANCE)

    if is_near(1):
        return "has the wrong sign."
    sign = "has the wrong sign, and " if factor < 0 else ""
    if is_near(1 / rows):
        return f"{sign}is divided by the batch size, {rows}. nntrain takes the mean itself."
    if is_near(rows):
        return f"{sign}is multiplied by the batch size, {rows}."
    size = f"{abs(factor):.4g} times too large"
    if abs(factor) < 1:
        size = f"{1 / abs(factor):.4g} times too small"
    return f"{sign}is off by a constant factor: it is {size}."


def _rearrangements(claimed: Array) -> Iterator[Repair]:
    if claimed.ndim >= 2:
        *others, height, width = claimed.shape
        yield "is transposed.", claimed.reshape(*others, width, height).swapaxes(-1, -2)


def _element(spelled: str, flat_index: int, values: Array) -> str:
    return f"{spelled}{[int(i) for i in np.unravel_index(flat_index, values.shape)]}"
