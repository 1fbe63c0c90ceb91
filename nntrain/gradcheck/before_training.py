"""A quick check of users' gradients, since a wrong one trains a worse model with no other sign."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from nntrain.core.blame import defined_at
from nntrain.core.errors import InputError, PluginError, spell_key
from nntrain.core.notices import notices
from nntrain.core.types import Shape
from nntrain.engine.threads import single_threaded_blas
from nntrain.gradcheck import findings as find
from nntrain.gradcheck.verdicts import Check, Finding
from nntrain.layers import Layer
from nntrain.layers.base import Part
from nntrain.losses import Loss
from nntrain.network.head import Head
from nntrain.network.planning import plan_stack, written_parts


def require_right_gradients(head: Head, shape: Shape) -> None:
    """Check each gradient of a plugin that training will use, at its real shape."""
    root = plan_stack(head.stack, shape)
    needs_dx, checked = False, set()
    for key, part in written_parts(root):
        layer, case = part.layer, (key, part.input_shape, needs_dx)
        approximate = any(inner.layer.approximate_gradient for _, inner, _ in part.walk())
        if not (layer.is_built_in() or approximate or case in checked):
            checked.add(case)
            _require(layer, spell_key(key), _layer_findings(part, needs_dx))
        needs_dx = needs_dx or part.learns()
    if not (head.loss.is_built_in() or head.loss.approximate_gradient):
        width, probabilities = root.plan.shape[-1], head.loss_gets_probabilities
        _require(head.loss, "the loss", find.loss_findings(head.loss, width, 0, probabilities))


def _layer_findings(part: Part, needs_dx: bool) -> Iterator[Finding]:
    checked = find.checked_layer(part.layer, part.input_shape, 0)
    yield from checked.findings(True, needs_dx)
    yield from checked.large_findings(needs_dx)


def _require(plugin: Layer | Loss, place: str, findings: Iterator[Finding]) -> None:
    found = [Finding("pass")]
    # An error on random inputs proves nothing. If real ones cause it too, training reports it.
    with suppress(PluginError, InputError), single_threaded_blas(), np.errstate(all="ignore"):
        found += findings
    check = Check.of(plugin.type_name(), found)
    subject = f"{defined_at(type(plugin))}: {check.name}, as {place},"
    if check.status == "inconclusive":
        notices.warning(f"{subject} could not have its gradient checked. {check.detail}")
    if check.status == "fail":
        message = f"{subject} fails its gradient check.\n{check.detail}"
        if check.max_error:
            message += (
                "\nMend it or, if its gradient is meant to be inexact, as in a straight-through "
                "estimator, add `approximate_gradient = True` to the class."
            )
        raise PluginError(message)
