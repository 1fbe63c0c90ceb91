"""The tests that are run on one layer, one loss, or a whole network."""

from collections.abc import Iterator, Sequence

import numpy as np

from nntrain.core.types import Array, Engine, Shape
from nntrain.engine.twins import Pattern
from nntrain.gradcheck.diagnosis import Gradient, judge, writing_fault
from nntrain.gradcheck.passes import MOST_ELEMENTS, CheckedNetwork, distinct_rows
from nntrain.gradcheck.probing import Prober
from nntrain.gradcheck.verdicts import Finding
from nntrain.layers import Layer
from nntrain.layers.base import Part
from nntrain.losses import Loss, mean_loss
from nntrain.network import Network, agreement
from nntrain.network.objective import loss_twin
from nntrain.network.samples import loss_samples
from nntrain.network.substitution import with_twins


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
    """In training, in inference and on tied inputs. A fault in one makes the rest pointless."""
    for test in (checked.findings(True), checked.findings(False), checked.tie_findings()):
        yield from (findings := list(test))
        if any(finding.status != "pass" for finding in findings):
            return


def twin_findings(layer: Layer, shape: Shape, seed: int) -> Iterator[Finding]:
    if with_twins(Part.of("", layer, shape)).twin is not None:
        yield _compared(agreement.layer_differences([layer], shape, seed=seed))


def fusion_findings(pattern: Pattern, seed: int) -> Iterator[Finding]:
    """A fused twin has no NumPy form of its own, so it is only compared with its layers."""
    differences = agreement.layer_differences(*agreement.examples_of(pattern)[0], seed=seed)
    for name, difference in differences.items():
        status = _compared({name: difference}).status
        yield Finding(status, "", name, difference if np.isfinite(difference) else None)
    yield _compared(differences)


def loss_findings(loss: Loss, width: int, seed: int) -> Iterator[Finding]:
    rng = np.random.default_rng(seed)
    rows = distinct_rows(width)
    y, target, weights = loss_samples(loss, rows, width, rng)

    def mean() -> Array:
        return np.array(mean_loss(loss, y, target, weights, np.zeros_like(y)))

    def written(old_value: float) -> tuple[Array, Array]:
        losses, dy = np.full(rows, old_value), np.full_like(y, old_value)
        loss.measure(y, target, losses, dy)
        return losses, dy

    if not np.isfinite(mean()):
        y = np.abs(y) / 4  # It may take only probabilities.
    if fault := writing_fault("losses", lambda old_value: written(old_value)[0]):
        yield Finding("fail", fault)
        return
    prober = Prober(lambda: written(0.0)[0], rng)
    gradient = Gradient("dy", "dy", y, written(np.nan)[1], lambda old_value: written(old_value)[1])
    yield judge(gradient, prober, rows, MOST_ELEMENTS)


def loss_twin_findings(loss: Loss, seed: int) -> Iterator[Finding]:
    if (twin := loss_twin(loss)[0]) is not None:
        yield _compared(agreement.loss_differences(twin, seed=seed))


def network_findings(
    layers: Sequence[Layer], loss: Loss, shape: Shape, seed: int, engine: Engine
) -> Iterator[Finding]:
    """From the inputs to the loss, through the twins that training would use."""
    network = Network(layers, shape, dtype="float64", seed=seed, engine=engine)
    rows = distinct_rows(*network.output_shape)
    _, target, weights = loss_samples(loss, rows, network.output_shape[0], network.rng)

    def objective(y: Array, dy: Array) -> Array:
        return np.array(mean_loss(loss, y, target, weights, dy))

    yield from CheckedNetwork(network, objective, rows).findings(training=True, needs_dx=False)


def _compared(differences: agreement.Differences) -> Finding:
    if agreement.agrees(differences):
        return Finding("pass")
    name = max(differences, key=lambda name: differences[name])
    return Finding(
        "fail",
        f"Its fast twin no longer agrees with it: {name} differs by {differences[name]:.1e}. Make "
        "the same change in nntrain/engine, or copy the class to a plugin, which has no twin.",
    )
