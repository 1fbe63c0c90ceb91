"""Where a training step spends its time."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import numpy as np

from nntrain.core.machine import single_threaded_blas
from nntrain.engine.tape import kernels_only, run
from nntrain.layers.base import Own, Part
from nntrain.network.planning import plan_stack
from nntrain.optimizers import clocks_for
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
    forward: float
    backward: float
    share: float


def profile_step(experiment: Experiment, threads: int) -> list[Timing]:
    """Median seconds, on the fused layers that training runs. A block includes what it holds."""
    trainer = Trainer(experiment, 0, threads)
    network, steps = trainer.network, trainer.steps_of(trainer.bounds[0][1])
    marks: dict[tuple[str, str, str], list[float]] = defaultdict(list)

    def timed(name: str, what: str, way: str, work: Callable[..., Any]) -> Callable[..., None]:
        own = marks[name, what, way]

        @kernels_only
        def between_marks(*arguments: Any) -> None:
            run(lambda: own.append(perf_counter()))
            run(work, *arguments)
            run(lambda: own.append(perf_counter()))

        return between_marks

    def instrument(own: Own, block: Part, written: Part, prefix: str) -> None:
        names = [part.name for part in written.plan.parts]
        starts = [names.index(part.name) for part in block.plan.parts]
        for index, (part, stop) in enumerate(
            zip(block.plan.parts, [*starts[1:], len(names)], strict=False)
        ):
            merged, step = written.plan.parts[starts[index] : stop], own.parts[index]
            label = prefix + part.name, " + ".join(one.layer.type_name() for one in merged)
            passes: Any = SimpleNamespace(
                forward=timed(*label, "forward", step.layer.forward),
                backward=timed(*label, "backward", step.layer.backward),
            )
            own.parts[index] = step._replace(layer=passes)
            instrument(step.own, part, merged[0], f"{label[0]}.")

    def time_part(part: str, what: str, way: str) -> None:
        steps.parts[part] = timed("", what, way, kernels_only(steps.parts[part]))

    time_part("inputs", "inputs", "forward")
    instrument(steps.batch.own, network.root, plan_stack(network.layers, network.input_shape), "")
    time_part("loss", experiment.head.loss.type_name(), "forward")
    time_part("update", experiment.config.optimizer.type_name(), "backward")
    rng, number, deadline = np.random.default_rng(0), 1, np.inf
    with single_threaded_blas(), np.errstate(all="ignore"):
        while number <= _FEWEST_STEPS or perf_counter() < deadline:
            count = min(1 + number // 8, steps.capacity)
            rows = rng.choice(trainer.rows.train, count * steps.size)
            losses = trainer.take(steps, rows, clocks_for(number, np.full(count, _RATE_FACTOR)))
            if not np.isfinite(losses[-1]):
                raise DivergedError(
                    f"The loss became {losses[-1]}, so steps cannot be timed. Lower optimizer.lr."
                )
            number += count
            deadline = min(deadline, perf_counter() + _SECONDS)  # From when kernels have loaded.

    samples = defaultdict(list, {key: list(np.diff(own)[::2]) for key, own in marks.items()})
    labels = dict.fromkeys(key[:2] for key in samples)
    times = {
        label: [median(samples[*label, way] or [0.0]) for way in ("forward", "backward")]
        for label in labels
    }
    total = sum(sum(pair) for (name, _), pair in times.items() if "." not in name)
    return [
        Timing(*label, forward, backward, (forward + backward) / total)
        for label, (forward, backward) in times.items()
    ]
