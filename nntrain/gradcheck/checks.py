"""What is checked: each layer alone, each loss, and whole networks through the code that trains."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from nntrain.config.plugins import Plugins, blame
from nntrain.core.errors import InputError, Key, spell_key
from nntrain.core.machine import single_threaded_blas
from nntrain.core.types import Array, Shape
from nntrain.core.wording import spell_shape
from nntrain.gradcheck.probing import Finding, Prober, Status
from nntrain.layers import Layer
from nntrain.layers.base import Part
from nntrain.losses import Loss, mean_loss
from nntrain.network import Network
from nntrain.network.fusion import RULES
from nntrain.network.head import Head
from nntrain.network.planning import plan_stack

_ROWS = 5
_CLASSES = 4

Objective = Callable[[Array, Array], Array]
"""Given y, writes dy and returns the terms whose sum dy is the gradient of."""


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    max_error: float | None
    detail: str = ""


def check_everything(plugins: Plugins = (), seed: int = 0) -> Iterator[Check]:
    """Every known layer and loss on its examples, and every fusion."""
    for kind in Layer.known(plugins).values():
        yield _verdict(kind.type_name(), _layer_examples(kind, plugins, seed))
    for loss in Loss.known(plugins).values():
        findings = (
            finding
            for options in loss.examples()
            for finding in _loss_findings(loss.model_validate(options), seed)
        )
        yield _verdict(loss.type_name(), findings)
    for pattern in RULES:
        options, shape = pattern[0].examples()[0]
        layers = [pattern[0](**options), *(kind() for kind in pattern[1:])]
        yield _verdict(
            " + ".join(kind.type_name() for kind in pattern), _layer_findings(layers, shape, seed)
        )


def check_layer(layer: Layer, shape: Shape, seed: int = 0) -> Check:
    """Check one layer, for samples of `shape`."""
    return _verdict(layer.type_name(), _layer_findings([layer], shape, seed))


def check_loss(loss: Loss, seed: int = 0) -> Check:
    return _verdict(loss.type_name(), _loss_findings(loss, seed))


def check_stack(head: Head, shape: Shape, seed: int = 0) -> Iterator[Check]:
    """Each layer at its own shape, the loss, and then all of them together."""
    written = _written_parts(plan_stack(head.stack, shape))
    for (key, _), part in {(key, part.input_shape): part for key, part in written}.items():
        name = f"{spell_key(key)} {part.layer.type_name()}"
        yield _verdict(name, _layer_findings([part.layer], part.input_shape, seed))
    yield check_loss(head.loss, seed)
    yield _verdict("whole network", _network_findings(head, shape, seed))


def _written_parts(block: Part, key: Key = ()) -> Iterator[tuple[Key, Part]]:
    """The layers that the config spells out, inner ones first, each with its place there."""
    for part in block.plan.parts:
        inner = (*key, "layers" if block.key else block.name, part.key[-1]) if part.key else key
        yield from _written_parts(part, inner)
        if part.key:
            yield inner, part


def _verdict(name: str, findings: Iterable[Finding]) -> Check:
    found: list[Finding] = []
    try:
        with np.errstate(all="ignore"):
            for finding in findings:
                found.append(finding)
                if finding.status == "fail":
                    break
    except Exception as error:  # A layer that crashes has failed; the others are still checked.
        found.append(Finding("fail", None, blame(error) or f"{type(error).__name__}: {error}"))
    rank = ("pass", "inconclusive", "fail").index
    worst = max(found, key=lambda finding: (rank(finding.status), finding.error or 0))
    return Check(name, worst.status, worst.error, worst.detail)


def _layer_examples(kind: type[Layer], plugins: Plugins, seed: int) -> Iterator[Finding]:
    tried, refusal = 0, ""
    for options, shape in kind.examples():
        try:
            layer = kind.model_validate(options, context=plugins)
            Part.of("", layer, shape)
        except InputError as error:
            refusal = f"It refuses input of {spell_shape(shape)}: {error}"
        except ValueError:
            refusal = "It has options without defaults."
        else:
            tried += 1
            yield from _layer_findings([layer], shape, seed)
    if not tried:
        fix = "Give it an examples() method, or check a config that uses it."
        yield Finding("inconclusive", None, f"{refusal} {fix}")


def _layer_findings(layers: list[Layer], shape: Shape, seed: int) -> Iterator[Finding]:
    rng = np.random.default_rng(seed)
    network = Network(layers, shape, dtype="float64", seed=rng)
    # With all ones, a softmax whose backward gave zeros would pass.
    upstream = rng.standard_normal((_ROWS, *network.output_shape))

    def weighted(y: Array, dy: Array) -> Array:
        dy[...] = upstream
        return np.asarray(y * upstream)

    subject = _Subject(network, weighted, rng)
    for training in (True, False):
        yield from subject.findings(training)
    yield from subject.tie_findings()


def _network_findings(head: Head, shape: Shape, seed: int) -> Iterator[Finding]:
    rng = np.random.default_rng(seed)
    network = Network(head.trained, shape, dtype="float64", seed=rng)
    objective = _loss_objective(head.loss, network.output_shape[0], rng)
    yield from _Subject(network, objective, rng).findings(training=True, needs_dx=False)


def _loss_findings(loss: Loss, seed: int) -> Iterator[Finding]:
    rng = np.random.default_rng(seed)
    objective = _loss_objective(loss, _CLASSES, rng)
    y, dy = 2 * _spread((_ROWS, _CLASSES), rng), np.full((_ROWS, _CLASSES), np.nan)
    if not np.isfinite(objective(y, dy)).all():
        y = np.abs(y) / 4  # It may take only probabilities.
    objective(y, dy)
    yield Prober(partial(objective, y, np.empty_like(y)), rng).check("dy", y, dy)


def _loss_objective(loss: Loss, width: int, rng: "np.random.Generator") -> Objective:
    classes = loss.takes == "classes"
    target = rng.integers(width, size=_ROWS) if classes else rng.uniform(0.1, 0.9, (_ROWS, width))
    weights = rng.uniform(0.5, 1.5, _ROWS)
    return lambda y, dy: np.array(mean_loss(loss, y, target, weights, dy))


def _spread(shape: Shape, rng: "np.random.Generator") -> Array:
    """Values of both signs, all distinct and clear of zero: off the usual kinks and ties."""
    size = int(np.prod(shape))
    sizes = 0.1 + 1.7 * (rng.permutation(size) + rng.uniform(0.25, 0.75, size)) / size
    return np.asarray(sizes * rng.choice([-1, 1], size)).reshape(shape)


class _Subject:
    """A network whose forward pass can be repeated exactly."""

    def __init__(self, network: Network, objective: Objective, rng: "np.random.Generator") -> None:
        self.network, self.objective, self.rng = network, objective, rng
        self.shape = (_ROWS, *network.input_shape)
        self.index_limit = network.layers[0].index_limit()
        for values in network.params.values():  # At a scale of 1, forgetting the scale would pass.
            spread = values.std()
            values += rng.standard_normal(values.shape) * (0.1 * spread if spread else 0.3)
        self.positive = False
        self.batch = network.batch(_ROWS, True, needs_dx=True)
        self.state, self.draws = network.arena.state(), rng.bit_generator.state
        self.saved = self.state.copy()
        self.batch.x[...] = self._inputs()
        self.positive = not np.isfinite(self._terms()).all()  # As for a log or a root.
        # A pass on other values moves running statistics, and leaves any cache stale.
        self.batch.x[...] = self._inputs()
        self._terms()
        self.batch.backward()
        self.saved = self.state.copy()

    def findings(self, training: bool, needs_dx: bool = True) -> Iterator[Finding]:
        self.batch = batch = self.network.batch(_ROWS, training, needs_dx)
        if fault := self._run_once(self._inputs()):
            yield Finding("fail", None, fault)
            return
        tensors = [] if self.index_limit or not needs_dx else [("dx", batch.x, batch.dx.copy())]
        grads, arena = self.network.grads, self.network.arena
        for name, values in self.network.params.items():
            if arena.entries[name].start < arena.trained:
                label = name.removeprefix("0.") if len(self.network.layers) == 1 else name
                tensors.append((f"grad.{label}", values, grads[name].copy()))
        with single_threaded_blas():
            prober = Prober(self._terms, np.random.default_rng(self.rng.integers(2**32)))
            if not np.array_equal(prober.base, self._terms()):
                detail = "Forward does not repeat. Draw random numbers only from own.rng."
                yield Finding("inconclusive", None, detail)
                return
            yield Finding("pass", 0.0)
            for tensor in tensors:
                yield prober.check(*tensor)

    def tie_findings(self) -> Iterator[Finding]:
        if not self.index_limit and not self._run_once(np.full(self.shape, 0.7)):
            gradient = self.batch.dx.copy()
            if np.isfinite(gradient).all():
                yield Prober(self._terms, self.rng).check_shift(self.batch.x, gradient)

    def _inputs(self) -> Array:
        if self.index_limit:
            return self.rng.integers(self.index_limit, size=self.shape).astype(float)
        values = _spread(self.shape, self.rng)
        return np.abs(values) / 2 if self.positive else values

    def _terms(self) -> Array:
        later = self.rng.bit_generator.state
        self.state[...], self.rng.bit_generator.state = self.saved, self.draws
        self.batch.forward()
        self.rng.bit_generator.state = later
        return self.objective(self.batch.y, self.batch.dy)

    def _run_once(self, x: Array) -> str | None:
        """Run both passes over buffers full of NaN, and name any broken rule."""
        batch = self.batch
        for buffer in (*self.network.buffers.arrays.values(), self.network.arena.gradients):
            buffer.fill(np.nan)
        batch.x[...] = x
        self._terms()
        if not np.isfinite(batch.y).all():
            return "y is not finite: forward must overwrite it in place, as with y[...] = result."
        y, dy = batch.y.copy(), batch.dy.copy()
        batch.backward()
        for name, now, before in (("x", batch.x, x), ("y", batch.y, y), ("dy", batch.dy, dy)):
            if not np.array_equal(now, before):
                return f"It changes {name}, which other layers still need. Use scratch space."
        return None
