"""What is checked: each layer alone, each loss, each fusion, and whole networks."""

from collections.abc import Iterable, Iterator

import numpy as np

from nntrain.config.plugins import Plugins, blame_plugin
from nntrain.core.errors import InputError, Key, PluginError, spell_key
from nntrain.core.options import fold_name
from nntrain.core.types import Engine, Shape
from nntrain.core.wording import quoted, spell_shape, suggest
from nntrain.engine.selftest import usable_engine
from nntrain.engine.threads import single_threaded_blas
from nntrain.engine.twins import TWINS
from nntrain.gradcheck import findings as find
from nntrain.gradcheck.verdicts import Check, Finding
from nntrain.layers import Layer, Pretrained
from nntrain.layers.base import Part
from nntrain.losses import Loss
from nntrain.network.head import Head
from nntrain.network.planning import plan_stack, written_parts

_WIDTH = 4

_Planned = tuple[str, str, Iterable[Finding]]
"""A check that has not run yet: its name, the type that it checks, and its findings."""


def check_layer(layer: Layer, shape: Shape, seed: int = 0, engine: Engine = "fast") -> Check:
    """Check one layer, for samples of `shape`."""
    return run_check(layer.type_name(), _on_shape(layer, shape, seed, engine))


def check_loss(loss: Loss, seed: int = 0, engine: Engine = "fast") -> Check:
    return run_check(loss.type_name(), _on_loss(loss, _WIDTH, seed, engine))


def check_everything(
    plugins: Plugins = (), seed: int = 0, engine: Engine = "fast", only: str | None = None
) -> Iterator[Check]:
    """Every known layer and loss on its examples, plugins first, and then every fusion."""
    layers = [
        (kind, _on_examples(kind, plugins, seed, engine)) for kind in Layer.known(plugins).values()
    ]
    losses = [
        (kind, _on_loss_examples(kind, seed, engine)) for kind in Loss.known(plugins).values()
    ]
    ordered = sorted([*layers, *losses], key=lambda pair: pair[0].is_built_in())
    planned: list[_Planned] = [(kind.type_name(), kind.type_name(), f) for kind, f in ordered]
    for pattern in TWINS if usable_engine(engine) == "fast" else ():
        if len(pattern) > 1:
            name = " + ".join(kind.type_name() for kind in pattern)
            planned.append((name, "", find.fusion_findings(pattern, seed)))
    return _run_chosen(planned, only)


def check_stack(
    head: Head, shape: Shape, seed: int = 0, engine: Engine = "fast", only: str | None = None
) -> Iterator[Check]:
    """Each layer at its own shape, the loss, and then all of them together."""
    root = plan_stack(head.stack, shape)
    planned: list[_Planned] = []
    for key, part in sorted(_distinct_parts(root), key=lambda p: p[1].layer.is_built_in()):
        kind = part.layer.type_name()
        findings = _on_shape(part.layer, part.input_shape, seed, engine)
        planned.append((f"{spell_key(key)} {kind}", kind, findings))
    loss = head.loss.type_name()
    findings = _on_loss(head.loss, root.plan.shape[-1], seed, engine, head.loss_gets_probabilities)
    planned.append((loss, loss, findings))
    (first, *rest), name = head.trained(engine), "whole network"
    if isinstance(first, Pretrained):
        first, name = _without_repeats(root.plan.parts[0]), f"{name}, without repeated blocks"
    whole = find.network_findings([first, *rest], head.loss, shape, seed, engine)
    return _run_chosen([*planned, (name, "", whole)], only)


def _distinct_parts(root: Part) -> Iterable[tuple[Key, Part]]:
    """A pretrained network is large, so only its single layers count, and equal ones only once."""
    is_pretrained = isinstance(root.plan.parts[0].layer, Pretrained)
    found: dict[tuple[object, Shape], tuple[Key, Part]] = {}
    for key, part in written_parts(root):
        if not (is_pretrained and key[1] == 0):
            found.setdefault((key, part.input_shape), (key, part))
        elif not any(written_parts(part)):
            found.setdefault((repr(part.layer), part.input_shape), (key, part))
    return found.values()


def _without_repeats(pretrained: Part) -> Layer:
    distinct = {(repr(part.layer), part.input_shape): part.layer for part in pretrained.plan.parts}
    return pretrained.layer.model_copy(update={"layers": tuple(distinct.values())})


def run_check(name: str, findings: Iterable[Finding]) -> Check:
    with single_threaded_blas(), np.errstate(all="ignore"):
        return Check.of(name, _catching(findings))


def _run_chosen(planned: list[_Planned], only: str | None) -> Iterator[Check]:
    chosen = [one for one in planned if only is None or fold_name(one[1]) == fold_name(only)]
    if only is not None and not (chosen and only):
        hint = suggest(only, [kind for _, kind, _ in planned if kind])
        raise InputError(f"--only {quoted(only)}: there is no such layer or loss here. {hint}")
    return (run_check(name, findings) for name, _, findings in chosen)


def _on_shape(layer: Layer, shape: Shape, seed: int, engine: Engine) -> Iterator[Finding]:
    yield from (findings := list(find.layer_findings(find.checked_layer(layer, shape, seed))))
    if _any_fails(findings):
        if layer.approximate_gradient:
            yield Finding("fail", "It has approximate_gradient set, so training accepts it.")
    elif usable_engine(engine) == "fast":
        yield from find.twin_findings(layer, shape, seed)


def _on_examples(
    kind: type[Layer], plugins: Plugins, seed: int, engine: Engine
) -> Iterator[Finding]:
    """The default shapes are guesses, so a layer need take only one of them."""
    guessed = kind.examples() == Layer.examples()
    tried, refusals = 0, []
    for options, shape in kind.examples():
        samples = f"samples of {spell_shape(shape)}"
        try:
            layer = kind.model_validate(options, context=plugins)
            find.checked_layer(layer, shape, seed)
        except PluginError as error:
            if not guessed:
                raise
            refusals.append(Finding("fail", f"On {samples}: {error}"))
        except InputError as error:
            refusals.append(Finding("inconclusive", f"It refuses {samples}: {error}"))
        except ValueError:
            refusals.append(Finding("inconclusive", "It has options without defaults."))
        else:
            tried += 1
            findings = list(_catching(_on_shape(layer, shape, seed, engine)))
            yield from findings
            if _any_fails(findings):
                hint = " If it is not meant for them, raise ValueError in its plan."
                yield Finding("fail", f"This is on {samples}.{hint if tried > 1 else ''}")
                return
    if not tried:
        yield from refusals[:1]
        hint = "For other options or shapes, give it an examples() method, or check a config."
        yield Finding("inconclusive", hint)


def _on_loss_examples(kind: type[Loss], seed: int, engine: Engine) -> Iterator[Finding]:
    for options in kind.examples():
        yield from _on_loss(kind.model_validate(options), _WIDTH, seed, engine)


def _on_loss(
    loss: Loss, width: int, seed: int, engine: Engine, probabilities: bool = False
) -> Iterator[Finding]:
    yield from (findings := list(find.loss_findings(loss, width, seed, probabilities)))
    if _any_fails(findings):
        if not _any_fails(find.loss_findings(loss, width, seed, probabilities=True)):
            yield Finding("fail", "It is right for outputs between 0 and 1, as after a softmax.")
    elif usable_engine(engine) == "fast":
        yield from find.loss_twin_findings(loss, seed)


def _any_fails(findings: Iterable[Finding]) -> bool:
    return any(finding.status == "fail" for finding in findings)


def _catching(findings: Iterable[Finding]) -> Iterator[Finding]:
    """A layer that crashes has failed, and the others are still checked."""
    try:
        yield from findings
    except PluginError as error:
        yield Finding("fail", str(error))
    except Exception as error:
        yield Finding("fail", blame_plugin(error) or f"{type(error).__name__}: {error}")
