"""Scoring a member after each epoch, and choosing its best epoch."""

import math

from nntrain.runs.folder import EpochRecord
from nntrain.tasks.metrics import HIGHER_IS_BETTER, Metrics
from nntrain.training.learner import Learner


class Validator:
    def __init__(self, learner: Learner) -> None:
        experiment, self.member = learner.experiment, learner.member
        self.loss_inputs, self.objective = learner.loss_inputs, learner.objective
        self.model = experiment.model([self.member])
        self.data = experiment.data.validation
        self.rows = experiment.folds[self.member.fold].validation
        self.monitor = experiment.config.training.monitor

    def scores(self) -> EpochRecord:
        """The history's entries for the member's current weights; none without validation rows."""
        if not len(self.rows):
            return {}
        data, rows, loss_inputs, model = self.data, self.rows, self.loss_inputs, self.model
        outputs = self.member.outputs(data.x, rows)
        targets, weights = loss_inputs.targets(data, rows), loss_inputs.weights(data, rows)
        loss = self.objective.of(outputs, targets, weights)
        metrics: Metrics = {}
        if math.isfinite(loss):
            estimates = model.finish(model.scores(self.member, outputs))
            metrics = model.task.metrics(data.y[rows], estimates, model.decision)
            del metrics["rows"]
        return {f"validation_{name}": value for name, value in {**metrics, "loss": loss}.items()}

    def is_better(self, record: EpochRecord, best: EpochRecord) -> bool:
        """Without validation rows, the latest epoch is always the best."""
        return not len(self.rows) or self._rank(record) < self._rank(best)

    def _rank(self, record: EpochRecord) -> tuple[float, float]:
        """Lower is better. The loss breaks ties in the monitored metric."""
        score = record[f"validation_{self.monitor}"] or 0
        return -score if self.monitor in HIGHER_IS_BETTER else score, record["validation_loss"]
