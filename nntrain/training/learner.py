"""One member's network, with everything that it needs to take training steps."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from nntrain.core.types import Array
from nntrain.engine.tape import in_python
from nntrain.engine.team import PRODUCTS_PER_VALUE, Team
from nntrain.layers import BatchNorm
from nntrain.model import Member
from nntrain.network.objective import Objective
from nntrain.training.experiment import Experiment
from nntrain.training.loss_inputs import LossInputs
from nntrain.training.steps import Steps, TapedSteps
from nntrain.training.updates import FastUpdate, Update


class Learner:
    def __init__(self, experiment: Experiment, fold: int, threads: int, epoch_steps: int) -> None:
        self.experiment = experiment
        # With folds each member has one thread, so the model is the same on any number of cores.
        self.member = experiment.member(fold, threads if experiment.size == 1 else 1)
        self.network = network = self.member.network
        self.loss_inputs = LossInputs(experiment, self.member)
        self.objective = Objective(experiment.head.loss, network.engine)
        optimizer, training = experiment.config.optimizer, experiment.config.training
        window = training.average * epoch_steps
        self._new_steps: Callable[..., Steps]
        if network.engine == "fast":
            threads = network.buffers.threads_for(experiment.batch_rows)
            self.update: Update = FastUpdate(optimizer, network.arena, window, threads)
            # If `fill` referred to the learner, a reference cycle would keep its memory alive.
            fill = partial(_fill_with_kernels, experiment, self.member, threads)
            self._new_steps = partial(TapedSteps, fill=fill)
        else:
            self.update = Update(optimizer, network.arena, window)
            self._new_steps = partial(Steps, fill=partial(_fill, experiment, self.member))
        self._steps: dict[int, Steps] = {}

    def steps_of(self, size: int) -> Steps:
        if size not in self._steps:
            batch = self.network.batch(size, training=True)
            self._steps[size] = self._new_steps(
                batch,
                objective=self.objective,
                update=self.update,
                losses_in_a_row=self.loss_inputs.losses_in_a_row,
            )
        return self._steps[size]

    def take(self, steps: Steps, rows: Array, settings: Array) -> list[float]:
        data, loss_inputs = self.experiment.data.train.for_batches, self.loss_inputs
        weights = loss_inputs.weights(data, rows, loss_inputs.mean_weight)
        return steps.take(rows, loss_inputs.targets(data, rows), weights, settings)

    def remeasure_batch_norms(self, batches: Sequence[Array]) -> None:
        """Replace their running averages with those of these batches of rows.

        All other state is left as it is: these passes are not training steps.
        """
        network, arena = self.network, self.network.arena
        views, before, counts = arena.named(arena.values), {}, []
        for name, entry in arena.entries.items():
            key = name.rpartition(".")[2]
            is_average = isinstance(entry.owner, BatchNorm) and key in ("mean", "variance", "seen")
            if entry.is_state and not is_average:
                before[name] = views[name].copy()
            elif entry.is_state and key == "seen":
                counts.append(views[name])
        if not counts:
            return
        for seen in counts:
            seen[...] = 0  # The next batch then replaces the averages.
        for rows in batches:
            batch = network.batch(len(rows), training=True)
            data = self.experiment.data.train.for_batches
            self.member.encode(data.x, rows.astype(np.intp), batch.x, data.inner_folds)
            batch.forward()
        for name, values in before.items():
            views[name][...] = values


def _fill(experiment: Experiment, member: Member, rows: Array, x: Array) -> None:
    data = experiment.data.train.for_batches
    member.encode(data.x, rows, x, data.inner_folds)
    if (augment := experiment.config.training.augment).is_active():
        augment.apply(x, experiment.image_shape, member.network.rng)


def _fill_with_kernels(
    experiment: Experiment, member: Member, threads: int, rows: Array, x: Array
) -> None:
    data, team = experiment.data.train.for_batches, Team(threads, PRODUCTS_PER_VALUE * x.size)
    team.split(
        len(rows), lambda _, share: member.encode(data.x, rows[share], x[share], data.inner_folds)
    )
    if (augment := experiment.config.training.augment).is_active():
        in_python(augment.apply_fast, x, experiment.image_shape, member.network.rng)
