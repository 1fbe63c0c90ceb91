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
        self.class_weights = self.task.class_weights(self.loss, train.y[rows])
        self.mean_weight = 1.0
        """The mean weight of the member's training rows."""
        if train.weights is not None:
            self.mean_weight = float(self.weights(train, rows, 1.0).mean(dtype=float))

    def targets(self, data: Dataset, rows: Array) -> Array:
        member = self.member
        return self.task.loss_targets(
            data.y[rows], self.loss, member.network.output_shape, member.scale, member.offset
        )

    def weights(self, data: Dataset, rows: Array, mean: float | None = None) -> Array:
        """Sample weights times class weights, divided by `mean` or else by their own mean."""
        weights = data.weights_of(rows)
        if self.class_weights is not None:
            weights = weights * self.class_weights[data.y[rows]]
        return np.asarray(weights / (mean or weights.mean()), np.float32)
