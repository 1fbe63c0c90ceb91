"""Testing that no step's output depends on a later token."""

import numpy as np

from nntrain.core.errors import SettingError
from nntrain.core.types import Array, Engine
from nntrain.layers import Attention, Embedding, LogSoftmax, Pretrained, Reshape, Softmax
from nntrain.layers.base import Stack
from nntrain.network.network import Network
from nntrain.network.planning import plan_stack, with_sublayers, written_parts
from nntrain.network.samples import shake_parameters

_TOLERANCE = 1e-5
"""A change of less than this share of the outputs' size is rounding."""
_RANDOM_CUTS = 3
_LEAK = "lets a step see the token that it must predict."


def require_causal(stack: Stack, steps: int, tokens: int, engine: Engine) -> None:
    """Change every token from some step on. If an earlier step's output changes too, that step
    could read the token that it must predict, and the model would score well and write nonsense.
    """
    if isinstance(first := stack[0], Pretrained):  # It is causal, and slow to test.
        width = plan_stack([first], (steps,)).plan.shape[-1]
        if width == tokens and all(isinstance(own, Softmax | LogSoftmax) for own in stack[1:]):
            return
        stack = Embedding(tokens=tokens, units=width), *stack[1:]
    if steps < 2:
        return
    network = Network(stack, (steps,), engine=engine)
    rng = np.random.default_rng(0)
    shake_parameters(network.arena, rng)  # Weights that start at 0 would hide a leak.
    cuts = np.r_[1, 2, 3, steps - 2, steps - 1, rng.integers(steps, size=_RANDOM_CUTS)]
    for cut in np.unique(cuts.clip(1, steps - 1)).tolist():
        x = rng.integers(tokens, size=(1, steps))
        changed = x.copy()
        changed[:, cut:] = (x[:, cut:] + rng.integers(1, tokens, steps - cut)) % tokens
        for training in (True, False):
            before, after = (_outputs(network, own, training) for own in (x, changed))
            if _differ(before[:, :cut], after[:, :cut]):
                raise _refusal(network.rebuilt(engine="numpy"), x, changed, cut, training)


def _outputs(network: Network, x: Array, training: bool) -> Array:
    """Each call gets the same random numbers and the same running statistics."""
    draws, state = network.rng.bit_generator.state, network.arena.state().copy()
    y = network.forward(x, training=training)
    network.rng.bit_generator.state, network.arena.state()[...] = draws, state
    return y


def _differ(a: Array, b: Array) -> bool:
    return bool(np.abs(a - b).max() > _TOLERANCE * np.abs(a).max())


def _refusal(network: Network, x: Array, changed: Array, cut: int, training: bool) -> SettingError:
    """Name the first layer whose output shows the leak."""
    outputs = []
    for tokens in (x, changed):
        _outputs(network, tokens, training)
        own = network.batch(len(x), training, needs_dx=True).own
        outputs.append(
            {id(part): inner.y.copy() for part, inner in with_sublayers(network.plan, own)}
        )
    for key, part in written_parts(network.plan):
        if isinstance(part.layer, Reshape):  # It only shows what a layer before it has mixed.
            break
        before, after = (own[id(part)] for own in outputs)
        has_steps = before.ndim > 2 and before.shape[1] == x.shape[1]
        if has_steps and _differ(before[:, :cut], after[:, :cut]):
            fix = "Replace it with a layer that looks only back."
            if isinstance(part.layer, Attention):
                fix = "Set causal: true."
            return SettingError(f"{part.layer.type_name()} {_LEAK} {fix}", key)
    return SettingError(f"{_LEAK} Use layers that look only back.", ("model",))
