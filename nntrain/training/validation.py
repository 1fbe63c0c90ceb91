"""Scoring a member after each epoch, and choosing its best epoch."""

import math

import numpy as np

from nntrain.core.types import Array
from nntrain.data.splits import stratified_parts
from nntrain.runs.checkpoint import HELD_OUT_SCORES
from nntrain.runs.folder import EpochRecord
from nntrain.tasks import Results
from nntrain.tasks.metrics import HIGHER_IS_BETTER
from nntrain.training.learner import Learner

_PARTS = 5
_BEST_RANKS = "best_ranks"
_MOST_KEPT_SCORES = 1 << 17
"""With more, one row's say in the choice of the epoch is too small to matter."""


class Validator:
    """The best epoch suits the rows that chose it, so their score at that epoch is too good.

    With folds or calibration, the validation rows are therefore divided into parts, and each part
    keeps its scores from the epoch that the other parts would have chosen.
    """

    def __init__(self, learner: Learner) -> None:
        experiment, self.member = learner.experiment, learner.member
        self.loss_inputs, self.objective = learner.loss_inputs, learner.objective
        self.model = experiment.model([self.member])
        self.data = experiment.data.validation
        self.rows = rows = experiment.folds[self.member.fold].validation
        config, width = experiment.config, experiment.task.width
        self.monitor = config.training.monitor
        self.shift: Array | None = None
        """What the member's trends add to its outputs."""
        if self.member.trends is not None:
            shift = self.member.trends.shift(self.data.x[rows]) / self.member.scale
            self.shift = shift.astype(np.float32)
        self.arrays: dict[str, Array] = {}
        """What a snapshot must hold."""
        wanted = (config.training.folds > 1 or config.training.calibrate) and not config.data.legacy
        wanted &= experiment.task.answers == 1
        if wanted and 0 < len(rows) * width <= _MOST_KEPT_SCORES:
            self.parts = stratified_parts(self.data, rows, experiment.task, _PARTS)
            self.arrays[HELD_OUT_SCORES] = np.zeros((len(rows), width))
            self.arrays[_BEST_RANKS] = np.full((_PARTS, 2), np.inf)

    def scores(self) -> EpochRecord:
        """The history's entries for the member's current weights; none without validation rows."""
        if not len(self.rows):
            return {}
        data, model, task = self.data, self.model, self.model.task
        weights = self.loss_inputs.weights(data, self.rows)
        loss, parts = 0.0, []
        for some in task.blocks(len(self.rows)):
            rows = self.rows[some]
            outputs = self.member.outputs(data.x, rows)
            shifted = outputs
            if self.shift is not None:
                shifted = outputs + self.shift[some].reshape(outputs.shape)
            targets = self.loss_inputs.targets(data, rows)
            loss += self.objective.of(shifted, targets, weights[some]) * (len(rows) / len(weights))
            if not math.isfinite(loss):
                return {"validation_loss": loss}
            estimates = model.finish(model.scores(self.member, shifted))
            parts.append(task.results(data.y[rows], estimates, model.decision))
        results = Results.joined(parts)
        if self.arrays:  # There are so few rows that they were one block.
            self._keep_scores(outputs, self.objective.of_each(shifted, targets, weights), results)
        metrics = task.metrics(results) | {"loss": loss}
        return {f"validation_{name}": value for name, value in metrics.items() if name != "rows"}

    def is_better(self, record: EpochRecord, best: EpochRecord) -> bool:
        """Without validation rows, the latest epoch is always the best."""
        return not len(self.rows) or self._rank(record) < self._rank(best)

    def _keep_scores(self, outputs: Array, losses: Array, results: Results) -> None:
        sums = np.bincount(self.parts, losses, _PARTS).tolist()
        is_best = np.zeros(_PARTS, bool)
        for part, best in enumerate(self.arrays[_BEST_RANKS].tolist()):
            others: EpochRecord = {"validation_loss": sum(sums[:part] + sums[part + 1 :])}
            if self.monitor != "loss":
                rest = self.parts != part
                metrics = self.model.task.metrics(results.of(rest)) if rest.any() else {}
                others[f"validation_{self.monitor}"] = metrics.get(self.monitor)
            # Where there are no other rows, every epoch ties, and the latest wins.
            if (rank := self._rank(others)) <= tuple(best):
                self.arrays[_BEST_RANKS][part], is_best[part] = rank, True
        if (rows := is_best[self.parts]).any():
            self.arrays[HELD_OUT_SCORES][rows] = self.model.scores(self.member, outputs[rows])

    def _rank(self, record: EpochRecord) -> tuple[float, float]:
        """Lower is better. The loss breaks ties in the monitored metric."""
        score = record[f"validation_{self.monitor}"] or 0
        return -score if self.monitor in HIGHER_IS_BETTER else score, record["validation_loss"]
