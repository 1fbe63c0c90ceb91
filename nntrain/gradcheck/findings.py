"""The tests that are run on one layer, one loss, or a whole network."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from nntrain.core.types import Array, Engine, Shape
from nntrain.engine.formulas import UntraceableError
from nntrain.engine.losses import loss_twin
from nntrain.engine.twins import Pattern
from nntrain.gradcheck import agreement
from nntrain.gradcheck.diagnosis import Gradient, judge, writing_fault
from nntrain.gradcheck.passes import LARGE_SCALE, MOST_ELEMENTS, CheckedNetwork, distinct_rows
from nntrain.gradcheck.probing import Prober
from nntrain.gradcheck.verdicts import Finding
from nntrain.layers import Layer
from nntrain.layers.base import Part
from nntrain.losses import Loss, mean_loss
from nntrain.network import Network
from nntrain.network.samples import loss_samples
from nntrain.network.substitution import twin_for


def checked_layer(layer: Layer, shape: Shape, seed: int) -> CheckedNetwork:
    """The layer as it is written, under a random upstream gradient. This runs forward once."""
    network = Network(layer, shape, dtype="float64", seed=seed, engine="numpy")
    rows = distinct_rows(*shape, *network.output_shape)
    # With all ones, a softmax whose backward gave zeros would pass.
    upstream = network.rng.standard_normal((rows, *network.output_shape))

    def weighted(y: Array, dy: Array) -> Array:
        dy[...] = upstream
        return y * upstream

    return CheckedNetwork(network, weighted, rows)


def layer_findings(checked: CheckedNetwork) -> Iterator[Finding]:
    """A fault in one of these tests makes the later ones pointless."""
    tests = (
        (checked.findings(training=True), ""),
        (checked.large_findings(), "It is right for inputs near zero, but not for larger ones."),
        (checked.findings(training=False), "It is right in training, but not in inference."),
        (checked.tie_findings(), ""),
    )
    for test, note in tests:
        yield from (findings := list(test))
        if any(finding.status == "fail" for finding in findings):
            yield Finding("fail", note)
        if any(finding.status != "pass" for finding in findings):
            return


def twin_findings(layer: Layer, shape: Shape, seed: int) -> Iterator[Finding]:
    """Large inputs are tried too, as a change may affect only those."""
    if twin_for([Part.of("", layer, shape)]) is not None:
        with suppress(UntraceableError):  # Then the layer always runs as it is written.
            for scale in (1, LARGE_SCALE):
                yield _compared(agreement.layer_differences([layer], shape, seed=seed, scale=scale))


def fusion_findings(pattern: Pattern, seed: int) -> Iterator[Finding]:
    """A fused twin has no NumPy form of its own, so it is only compared with its layers."""
    differences = agreement.layer_differences(*agreement.examples_of(pattern)[0], seed=seed)
    for name, difference in differences.items():
        status = _compared({name: difference}).status
        yield Finding(status, "", name, difference if np.isfinite(difference) else None)
    yield _compared(differences)


def loss_findings(loss: Loss, width: int, seed: int, probabilities: bool) -> Iterator[Finding]:
    """With `probabilities`, the outputs that it is given lie between 0 and 1."""
    rng = np.random.default_rng(seed)
    rows = distinct_rows(width)
    y, target, weights = loss_samples(loss, rows, width, rng)

    def mean() -> Array:
        return np.array(mean_loss(loss, y, target, weights, np.zeros_like(y)))

    def written(old_value: float) -> tuple[Array, Array]:
        losses, dy = np.full(rows, old_value), np.full_like(y, old_value)
        loss.measure(y, target, losses, dy)
        return losses, dy

    if probabilities or not np.isfinite(mean()):
        y = np.abs(y) / 4
    if fault := writing_fault("losses", lambda old_value: written(old_value)[0]):
        yield Finding("fail", fault)
        return
    prober = Prober(lambda: written(0.0)[0], rng)
    gradient = Gradient("dy", "dy", y, written(np.nan)[1], lambda old_value: written(old_value)[1])
    yield judge(gradient, prober, rows, MOST_ELEMENTS)


def loss_twin_findings(loss: Loss, seed: int) -> Iterator[Finding]:
    with suppress(UntraceableError):
        if (twin := loss_twin(loss)) is not None:
            yield _compared(agreement.loss_differences(twin, seed=seed))


def network_findings(
    layers: Sequence[Layer], loss: Loss, shape: Shape, seed: int, engine: Engine
) -> Iterator[Finding]:
    """From the inputs to the loss, through the twins that training would use."""
    network = Network(layers, shape, dtype="float64", seed=seed, engine=engine)
    rows = distinct_rows(*network.output_shape)
    *positions, width = network.output_shape
    _, target, weights = loss_samples(loss, rows * math.prod(positions), width, network.rng)

    def mean(y: Array, dy: Array) -> Array:
        return np.array(
            mean_loss(loss, y.reshape(-1, width), target, weights, dy.reshape(-1, width))
        )

    yield from CheckedNetwork(network, mean, rows).findings(training=True, needs_dx=False)


def _compared(differences: agreement.Differences) -> Finding:
    if agreement.agrees(differences):
        return Finding("pass")
    name = max(differences, key=lambda name: differences[name])
    return Finding(
        "fail",
        f"Its fast twin no longer agrees with it: {name} differs by {differences[name]:.1e}. If "
        "you have edited it, it runs as it is written, until you change its twin too.",
    )
