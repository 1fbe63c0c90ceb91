"""Choosing an ensemble's weights on out-of-fold scores, and scoring it without flattery."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from nntrain.core.types import Array
from nntrain.data.splits import stratified_parts
from nntrain.runs.checkpoint import RowScores
from nntrain.tasks import Results
from nntrain.training.experiment import Experiment

_PARTS, _ROUNDS = 10, 20
_MOST_LOSS = 2
"""Over the best candidate's. Q would misjudge the log loss of one that is further behind."""
_PRIOR_ROWS = 100
"""The first candidate counts as if this many more rows had chosen it."""


class Chosen(NamedTuple):
    weights: Array
    """For each candidate. They add up to 1."""
    cross_fitted: RowScores
    """The ensemble's scores, where each part of the rows has weights that the others chose."""


class Selection:
    """Greedy selection with replacement (Caruana et al., 2004), among the candidates added so far.

    The loss of weights w is taken to be w^T Q w, where Q follows from the loss of each candidate
    and of each pair's mean. That is exact for squared error, and close for log loss. It spares
    going through the rows again for each choice.
    """

    def __init__(self, experiment: Experiment, rows: Array) -> None:
        """Each candidate has a line of scores for each of these validation `rows`."""
        data, self.task = experiment.data.validation, experiment.task
        self.rows = rows
        self.truth, self.row_weights = data.y[rows], data.weights_of(rows)
        self.decision = experiment.initial_decision(experiment.data.train.y)
        self._calibrates = experiment.config.training.calibrate
        self.shift = np.zeros((len(rows), 1))
        """What the members' trends add to their scores."""
        if any(experiment.trends):
            self.shift = np.zeros((len(rows), self.task.width))
        for fold, trends in zip(experiment.folds, experiment.trends, strict=True):
            if trends is not None:
                is_held = np.isin(rows, fold.validation)
                self.shift[is_held] = trends.shift(data.x[rows[is_held]])
        part = stratified_parts(data, rows, self.task, _PARTS)
        self.parts = [own for index in range(_PARTS) if len(own := np.flatnonzero(part == index))]
        self.scores: list[Array] = []
        self.groups: list[Hashable] = []
        self._q = np.empty((len(self.parts), 0, 0))

    def add(self, scores: Array, group: Hashable = None) -> None:
        """Only candidates of one `group` are combined."""
        if not self.scores and self._calibrates:
            lines = scores.reshape(-1, self.task.width)
            given = lines, self.truth, self.row_weights, None
            self.decision = self.task.calibrate_on_validation(self.decision, *given)
        self.scores.append(scores)
        self.groups.append(group)
        q = self._q = np.pad(self._q, ((0, 0), (0, 1), (0, 1)))
        q[:, -1, -1] = self.losses(scores)
        for index, other in enumerate(self.scores[:-1]):
            if self.groups[index] == group:
                alone = (q[:, index, index] + q[:, -1, -1]) / 2
                q[:, index, -1] = q[:, -1, index] = 2 * self.losses((scores + other) / 2) - alone

    def choose(self) -> Chosen:
        whole = self._q.sum(axis=0)
        cross_fitted = np.empty_like(self.scores[0])
        for rows, own in zip(self.parts, self._q, strict=True):
            cross_fitted[rows] = self.combined(self._weights(whole - own), rows)
        return Chosen(self._weights(whole), RowScores(self.rows, cross_fitted))

    def combined(self, weights: Array, rows: Array | slice = np.s_[:]) -> Array:
        pairs = zip(weights, self.scores, strict=True)
        return np.asarray(sum(weight * scores[rows] for weight, scores in pairs if weight))

    def losses(self, scores: Array) -> Array:
        """The sum for each part of the rows."""
        if self.task.answers > 1:  # Results then have a loss for each answer, and not for each row.
            return np.array([self.results(scores, rows).losses.sum() for rows in self.parts])
        losses = self.results(scores).losses * self.row_weights
        return np.array([losses[rows].sum() for rows in self.parts])

    def results(self, scores: Array, rows: Array | slice = np.s_[:]) -> Results:
        shifted = (scores[rows] + self.shift[rows]).reshape(-1, self.task.width)
        estimates = self.task.estimates(shifted, self.decision)
        return self.task.results(self.truth[rows], estimates, self.decision)

    def _weights(self, q: Array) -> Array:
        each = [self._group_weights(q, group) for group in dict.fromkeys(self.groups)]
        return min(each, key=lambda weights: weights @ q @ weights)

    def _group_weights(self, q: Array, group: Hashable) -> Array:
        candidates = np.flatnonzero([own == group for own in self.groups])
        losses, counts = np.diag(q), np.zeros(len(q))
        near = candidates[losses[candidates] <= _MOST_LOSS * losses[candidates].min()]
        for _ in range(_ROUNDS):  # Add the candidate that leaves the lowest loss.
            counts[near[np.argmin((2 * q @ counts + losses)[near])]] += 1
        # Few rows would choose by noise, so the weights are shrunk towards the first of these.
        counts[near[0]] += round(_ROUNDS * _PRIOR_ROWS / len(self.truth))
        return np.asarray(counts / counts.sum())
