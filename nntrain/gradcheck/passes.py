"""Checking the passes of one network, which may be a single layer."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from nntrain.core.types import Array
from nntrain.gradcheck.diagnosis import Gradient, Repair, judge, writing_fault
from nntrain.gradcheck.probing import TOLERANCE, Prober
from nntrain.gradcheck.verdicts import Finding
from nntrain.network import Network
from nntrain.network.samples import random_inputs, shake_parameters

Scorer = Callable[[Array, Array], Array]
"""Given y, it writes dy and returns the terms whose sum dy is the gradient of."""

MOST_ELEMENTS = 96
"""A tensor up to this size is probed one element at a time, if forward is quick."""
_QUICK_VALUES = 20_000

LARGE_SCALE = 8
_LARGE_TOLERANCE = 0.01
"""Far from zero, forward is often clipped against overflow, which backward may rightly ignore."""


def distinct_rows(*sizes: int) -> int:
    """A batch size that is none of `sizes`, so that a mix-up of axes cannot pass."""
    return next(rows for rows in (5, *range(7, 100, 2)) if rows not in sizes)


class CheckedNetwork:
    """A float64 network whose forward pass can be repeated exactly."""

    def __init__(self, network: Network, scorer: Scorer, rows: int) -> None:
        self.network, self.scorer, self.rng = network, scorer, network.rng
        self.shape = (rows, *network.input_shape)
        self.takes_indices = bool(network.layers[0].index_limit())
        shake_parameters(network.arena, self.rng)
        self.batch = network.batch(rows, True, needs_dx=True)
        self.state, self.draws = network.arena.state(), self.rng.bit_generator.state
        self.saved = self.state.copy()
        values = sum(math.prod(part.input_shape) for _, part, _ in network.plan.walk())
        self.most_elements = MOST_ELEMENTS if rows * values <= _QUICK_VALUES else 0
        self.positive, self.scale = False, 1
        self.batch.x[...] = self._inputs()
        self.positive = not np.isfinite(self._terms()).all()  # As for a log or a root.

    def findings(self, training: bool, needs_dx: bool = True) -> Iterator[Finding]:
        self.batch = batch = self.network.batch(self.shape[0], training, needs_dx)
        if fault := self._first_passes():
            yield fault
            return
        tensors = list(self._tensors(needs_dx))
        claims = [result.copy() for *_, result in tensors]
        prober = Prober(self._terms, np.random.default_rng(self.rng.integers(2**32)))
        if not np.array_equal(prober.base, self._terms()):
            detail = (
                "Forward does not give the same twice. Draw random numbers only from own.rng, "
                "and keep what changes in the plan's state."
            )
            yield Finding("inconclusive", detail)
            return
        yield Finding("pass", error=0.0)
        for (name, spelled, values, result), claimed in zip(tensors, claims, strict=True):
            gradient = Gradient(name, spelled, values, claimed, partial(self._result, result))
            repairs = self._with_weights_transposed(result)
            yield judge(gradient, prober, len(batch.x), self.most_elements, repairs)

    def large_findings(self, needs_dx: bool = True) -> Iterator[Finding]:
        """Faults that show only on larger inputs, such as a forgotten upper limit."""
        usual = self.scale, self.most_elements
        self.scale, self.most_elements = LARGE_SCALE, 0
        findings = list(self.findings(True, needs_dx))
        self.scale, self.most_elements = usual
        yield from (finding for finding in findings if (finding.error or 0) > _LARGE_TOLERANCE)

    def tie_findings(self) -> Iterator[Finding]:
        """Move equal inputs together. They stay tied, so even a maximum has a slope."""
        if self.takes_indices:
            return
        x = self.batch.x
        x[...] = 0.7
        claimed = self._result(self.batch.dx, np.nan)
        slopes = Prober(self._terms, self.rng).along(x, np.ones((1, x.size)))
        if (error := float(slopes.errors(claimed)[0])) > TOLERANCE:
            detail = (
                f"On tied inputs, sum(dx) is {claimed.sum():.6g}, but finite differences give "
                f"{slopes.measured[0]:.6g}. A maximum must not send the full gradient to every tie."
            )
            yield Finding("fail", detail, "dx", error)

    def _tensors(self, needs_dx: bool) -> Iterator[tuple[str, str, Array, Array]]:
        """For each gradient: its name, its name in code, the values it belongs to, and itself."""
        arena, alone = self.network.arena, len(self.network.layers) == 1
        for full_name, entry in arena.entries.items():
            if entry.is_trained:
                name = full_name.removeprefix("0.") if alone else full_name
                spelled = f"grad.{name}" if "." in name else f"own.grad.{name}"
                yield name, spelled, entry.view(arena.values), entry.view(arena.gradients)
        if needs_dx and not self.takes_indices:
            yield "dx", "dx", self.batch.x, self.batch.dx

    def _first_passes(self) -> Finding | None:
        """Run both passes over results full of NaN, and name any rule that they break."""
        batch = self.batch
        planned = [(part.own, dict(vars(part.own))) for part in batch.sublayers()]
        # A pass on other values moves running statistics, and leaves any cache out of date.
        batch.x[...] = self._inputs()
        self._result(batch.dx, 0.0)
        self.saved = self.state.copy()
        for own, arrays in planned:
            for name in vars(own.grad).keys() & arrays.keys():
                if getattr(own, name) is not arrays[name]:
                    detail = (
                        f"own.{name} = ... replaces the array that is saved with the model. "
                        f"Write into it, with own.{name}[...] = result."
                    )
                    return Finding("fail", detail)
        batch.x[...] = self._inputs()
        before = {"x": batch.x.copy()} | {k: v.copy() for k, v in self.network.params.items()}
        if not np.isfinite(self._output(np.nan)).all():
            if fault := writing_fault("y", self._output):
                return Finding("fail", fault)
            return Finding("inconclusive", "y is not finite for random inputs, or positive ones.")
        if _is_float32(batch.y):
            detail = "It computes in float32, which is too coarse to check. Name no dtype."
            return Finding("inconclusive", detail)
        last = batch.outputs()[-1]
        before |= {"y": last.copy(), "dy": batch.dy.copy()}
        batch.backward()
        after = {"x": batch.x, "y": last, "dy": batch.dy} | self.network.params
        for name, values in before.items():
            if np.array_equal(values, after[name]):
                continue
            if name in self.network.params:
                name = name.removeprefix("0.")
                return Finding("fail", f"It changes own.{name}. Leave that to the optimizer.")
            return Finding("fail", f"It changes {name}, which is still needed. Use a copy.")
        return None

    def _with_weights_transposed(self, result: Array) -> Iterator[Repair]:
        """With a square matrix, a forgotten transpose raises no error."""
        for name, weight in self.network.params.items():
            if weight.ndim == 2 and weight.shape[0] == weight.shape[1]:
                self._terms()
                _transpose(weight)
                self.batch.backward()
                repaired = result.copy()
                _transpose(weight)
                name = name.removeprefix("0.")
                yield f"would be right if backward used the transpose of {name}.", repaired

    def _inputs(self) -> Array:
        values = random_inputs(self.network.layers[0], self.shape, self.rng, self.scale)
        return np.abs(values) / 2 if self.positive else values

    def _terms(self) -> Array:
        later = self.rng.bit_generator.state
        self.state[...], self.rng.bit_generator.state = self.saved, self.draws
        self.batch.forward()
        self.rng.bit_generator.state = later
        return self.scorer(self.batch.y, self.batch.dy)

    def _output(self, old_value: float) -> Array:
        """Run forward, after filling all the arrays for results with `old_value`."""
        self.network.arena.gradients.fill(old_value)
        self.batch.y[...] = self.batch.dx[...] = old_value
        for part in self.batch.sublayers():
            part.y[...] = part.dx[...] = old_value
        self._terms()
        return self.batch.y.copy()

    def _result(self, array: Array, old_value: float) -> Array:
        self._output(old_value)
        self.batch.backward()
        return array.copy()


def _is_float32(y: Array) -> bool:
    """Whether the values were rounded to float32. Round numbers, such as a step's, do not count."""
    return bool(np.all(y == y.astype(np.float32)) and np.any(y != y.astype(np.float16)))


def _transpose(square: Array) -> None:
    square[...] = square.T.copy()
