"""What one member's loss is given for each row: a target and a weight."""

import numpy as np

from nntrain.core.types import Array
from nntrain.data.dataset import Dataset
from nntrain.model import Member
from nntrain.training.experiment import Experiment


class LossInputs:
    def __init__(self, experiment: Experiment, member: Member) -> None:
        self.task, self.loss, self.member = experiment.task, experiment.head.loss, member
        train, rows = experiment.data.train, experiment.folds[member.fold].train
        self.class_weights = self.task.class_weights(self.loss, train.targets_to_fit(rows))
        both = train, experiment.data.validation
        self.losses_in_a_row = max(self.task.losses_in_a_row(data.y) for data in both)
        self.mean_weight = 1.0
        """The mean weight of the member's training rows."""
        if train.weights is not None or self.losses_in_a_row > 1:
            weights = self.weights(train, train.rows_to_fit(rows), 1.0)
            self.mean_weight = float(weights.mean(dtype=float))

    def targets(self, data: Dataset, rows: Array) -> Array:
        member = self.member
        return self.task.loss_targets(
            data.y[rows], self.loss, member.network.output_shape, member.scale, member.offset
        )

    def weights(self, data: Dataset, rows: Array, mean: float | None = None) -> Array:
        """Sample weights times class weights, divided by `mean` or else by their own mean.

        A row with several losses has a weight for each, which is 0 where it has no target.
        """
        weights = data.weights_of(rows)
        if self.losses_in_a_row > 1:
            weights = weights[:, None] * self.task.has_target(data.y[rows])
        if self.class_weights is not None:
            weights = weights * self.class_weights[data.y[rows]]
        return np.asarray(weights / (mean or weights.mean()), np.float32)
