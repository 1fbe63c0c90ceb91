"""Where a training step spends its time."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import numpy as np

from nntrain.engine.tape import in_python
from nntrain.engine.threads import single_threaded_blas
from nntrain.layers import Own
from nntrain.network.substitution import NUMPY_IN_USE, Node
from nntrain.training.experiment import Experiment
from nntrain.training.trainer import DivergedError, Trainer

_SECONDS = 1.0
_FEWEST_STEPS = 7
_RATE_FACTOR = 0.01  # There is no warm-up here.


@dataclass(frozen=True)
class Timing:
    name: str
    """The layer's place, or "" for the rest of the step."""
    what: str
    fast: bool
    """Whether it runs as compiled code."""
    why_slow: str
    forward: float
    backward: float
    share: float


_Label = tuple[str, str, str]
"""A part's name, what it is, and why it is slow."""


def profile_step(experiment: Experiment, threads: int) -> list[Timing]:
    """Median seconds, for the layers as training runs them. A block includes what it holds."""
    trainer = Trainer(experiment, 0, threads)
    learner, network = trainer.learner, trainer.learner.network
    steps = learner.steps_of(trainer.bounds[0][1])
    marks: dict[_Label, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def timed(label: _Label, way: str, work: Callable[..., Any]) -> Callable[..., None]:
        times = marks[label][way]

        def between_marks(*arguments: Any) -> None:
            in_python(lambda: times.append(perf_counter()))
            work(*arguments)
            in_python(lambda: times.append(perf_counter()))

        return between_marks

    def time_layers(own: Own, block: Node, prefix: str) -> None:
        for sublayer, node in zip(own.parts, block.children, strict=True):
            what = " + ".join(part.layer.type_name() for part in node.parts)
            label = node.name_in(prefix), what, node.why_slow
            passes: Any = SimpleNamespace(
                forward=timed(label, "forward", sublayer.passes.forward),
                backward=timed(label, "backward", sublayer.passes.backward),
            )
            sublayer.passes = passes
            time_layers(sublayer.own, node, label[0])

    why_slow = "" if network.engine == "fast" else NUMPY_IN_USE
    before, after = steps.until_loss, steps.after_loss
    before["inputs"] = timed(("", "inputs", why_slow), "forward", before["inputs"])
    time_layers(steps.batch.own, network.root, "")
    loss = "", experiment.head.loss.type_name(), learner.objective.why_slow
    before["loss"] = timed(loss, "forward", before["loss"])
    optimizer = "", experiment.config.optimizer.type_name(), learner.update.why_slow
    after["update"] = timed(optimizer, "backward", after["update"])

    rng, number, deadline = np.random.default_rng(0), 1, np.inf
    with single_threaded_blas(), np.errstate(all="ignore"):
        while number <= _FEWEST_STEPS or perf_counter() < deadline:
            count = min(1 + number // 8, steps.capacity)
            rows = rng.choice(trainer.rows.train, count * steps.size)
            settings = learner.update.settings(number, np.full(count, _RATE_FACTOR))
            if not np.isfinite(last := learner.take(steps, rows, settings)[-1]):
                raise DivergedError(
                    f"The loss became {last}, so steps cannot be timed. Lower optimizer.lr."
                )
            number += count
            deadline = min(deadline, perf_counter() + _SECONDS)  # From when kernels have loaded.

    seconds = {
        label: [median([*np.diff(ways[way])[::2]] or [0.0]) for way in ("forward", "backward")]
        for label, ways in marks.items()
    }
    total = sum(sum(pair) for (name, *_), pair in seconds.items() if "." not in name)
    return [
        Timing(name, what, not why, why, forward, backward, (forward + backward) / total)
        for (name, what, why), (forward, backward) in seconds.items()
    ]
