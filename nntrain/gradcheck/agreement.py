"""Comparing a twin with the layer or loss that it stands in for, in gradcheck and the tests."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.engine.losses import LossTwin
from nntrain.engine.tape import Tape
from nntrain.engine.threads import single_threaded_blas
from nntrain.engine.twins import Pattern
from nntrain.layers import Layer
from nntrain.layers.sequence import plan_branch
from nntrain.losses import mean_loss
from nntrain.network.arena import Arena
from nntrain.network.buffers import Buffers
from nntrain.network.samples import loss_samples, random_inputs, shake_parameters
from nntrain.network.substitution import Node, as_written, twin_for

TOLERANCE = 2e-4
"""Relative to a tensor's largest value. Both sides round in float32, and in different orders."""

Differences = dict[str, float]
"""The largest relative difference in each result, by its name."""


def agrees(differences: Differences) -> bool:
    return all(difference <= TOLERANCE for difference in differences.values())


def examples_of(pattern: Pattern) -> list[tuple[list[Layer], Shape]]:
    """The first layer's examples, each followed by the other layers with their defaults."""
    first, *others = pattern
    return [
        ([first.model_validate(options), *(kind() for kind in others)], shape)
        for options, shape in first.examples()
    ]


def layer_differences(
    layers: Sequence[Layer],
    shape: Shape,
    rows: int = 6,
    threads: int = 1,
    seed: int = 0,
    scale: float = 1,
) -> Differences:
    """Run the layers as written and their twin on a tape, in float32, and compare all results."""
    root = plan_branch("model", tuple(layers), shape)
    written, parts = as_written(root), root.plan.parts
    twin_class = twin_for(parts)
    assert twin_class is not None
    twin = twin_class(*parts)
    fast = replace(written, children=(Node(parts, written.children[0].children, twin),))
    arenas = Arena(root, np.float32), Arena(root, np.float32)
    arenas[0].initialize(rng := np.random.default_rng(seed), {})
    shake_parameters(arenas[0], rng)
    arenas[1].values[...] = arenas[0].values
    draws = twin.same_draws(np.random.default_rng(seed)), np.random.default_rng(seed)
    sides = [
        Buffers(node, arena, draw, threads, rows, fast=node is fast)
        for node, arena, draw in zip((written, fast), arenas, draws, strict=True)
    ]
    differences: Differences = {}
    with single_threaded_blas(), np.errstate(all="ignore"):
        for training in (True, False):
            x = random_inputs(layers[0], (rows, *shape), rng, scale)
            dy = rng.standard_normal((rows, *root.plan.shape))
            expected, found = (_results(side, training, x, dy) for side in sides)
            for name, difference in _differences(expected, found).items():
                differences[name] = max(differences.get(name, 0), difference)
    return differences


def loss_differences(twin: LossTwin, rows: int = 6, width: int = 4, seed: int = 0) -> Differences:
    y, target, weights = loss_samples(twin.loss, rows, width, np.random.default_rng(seed))
    y, weights = y.astype(np.float32), weights.astype(np.float32)
    target = target.astype(np.float32) if target.ndim > 1 else target
    expected, found = ({"loss": np.zeros(1), "dy": np.full_like(y, np.nan)} for _ in range(2))
    with np.errstate(all="ignore"):
        expected["loss"][0] = mean_loss(twin.loss, y, target, weights, expected["dy"])
    Tape(lambda: twin(y, target, weights, found["dy"], found["loss"])).play()
    return _differences(expected, found)


def _results(buffers: Buffers, training: bool, x: Array, dy: Array) -> dict[str, Array]:
    arena, batch = buffers.arena, buffers.batch(len(x), training, needs_dx=True)
    for buffer in (*buffers.arrays.values(), arena.gradients):
        buffer.fill(np.nan)
    batch.x[...], batch.dy[...] = x, dy
    if buffers.fast:
        (twin,) = batch.own.parts
        Tape(lambda: (twin.forward(batch.x), twin.backward(batch.x, batch.dy))).play()
        results = {"y": twin.y, "dx": twin.dx}
    else:
        batch.forward()
        batch.backward()
        results = {"y": batch.y, "dx": batch.dx}
    for name, entry in arena.entries.items():
        flat = arena.gradients if entry.is_trained else arena.values
        results[name.removeprefix("0.")] = entry.view(flat)
    return results


def _differences(expected: dict[str, Array], found: dict[str, Array]) -> Differences:
    """NaN on both sides is no difference, and on one side an infinite one."""
    differences = {}
    for name, right in expected.items():
        same = (right == found[name]) | (np.isnan(right) & np.isnan(found[name]))
        gap = np.nan_to_num(np.abs(found[name][~same] - right[~same]), nan=np.inf, posinf=np.inf)
        size = np.abs(right[np.isfinite(right)]).max(initial=0.1)
        differences[name] = float(gap.max(initial=0) / size)
    return differences
