"""Scoring each validation row by the members that held it out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nntrain.core.types import Array
from nntrain.data.dataset import Dataset, subsample
from nntrain.data.splits import Fold
from nntrain.model import Member, Model
from nntrain.model.member import by_fold, extended, weighted_mean
from nntrain.runs.checkpoint import RowScores, Snapshot
from nntrain.tasks import Results

_MOST_SCORES, _MOST_CHOOSING_SCORES = 1 << 22, 1 << 20


@dataclass(frozen=True)
class HeldOut:
    """The validation rows, one fold after another."""

    data: Dataset
    training: Dataset
    folds: Sequence[Fold]
    snapshots: Mapping[int, Snapshot]
    """By the member's number. Where one has scores of its own, they are used: see `Validator`."""
    cross_fitted: RowScores | None = None
    """An ensemble's scores by weights that each row had no say in."""

    def rows(self, model: Model) -> Array:
        return np.concatenate([self.folds[own].validation for own in by_fold(model.scored_members)])

    def some_scores(self, model: Model, most: int | None = None) -> tuple[Array, Array]:
        """Rows and their scores: all, unless there would be far more than `most` scores."""
        each_row = model.task.width * model.task.answers
        limit = max(1, (most or _MOST_SCORES) // (each_row * len(by_fold(model.scored_members))))
        _, rows, scores = zip(*self._blocks(model, limit), strict=True)
        return np.concatenate(rows), np.concatenate(scores)

    def scores_by_row(self, model: Model) -> RowScores:
        """What an ensemble is chosen by: all the rows or, if there are very many, a sample."""
        rows, scores = self.some_scores(model, _MOST_CHOOSING_SCORES)
        order = np.argsort(rows)
        return RowScores(rows[order], scores.reshape(len(rows), -1)[order])

    def results(self, model: Model) -> Results:
        parts, cross_fitted = [], self.cross_fitted
        if cross_fitted is not None and not all(map(self._snapshot_of, model.scored_members)):
            cross_fitted = None
        for members, rows, scores in self._blocks(model, len(self.data)):
            if cross_fitted is not None:
                scores = _overlaid(rows, scores, cross_fitted)
            decision = model.decision
            # The held-out targets must not widen the limits.
            if any(own.limits for own in (decision, *decision.parts)):
                own = self.training.targets_to_fit(self.folds[members[0].fold].train)
                decision = model.task.calibrate_on_training(decision, own)
            estimates = model.task.estimates(scores, decision)
            if any(member.trends for member in members):
                estimates = extended(members, estimates, self.data.x[rows])
            parts.append(model.task.results(self.data.y[rows], estimates, model.decision))
        return Results.joined(parts)

    def _blocks(self, model: Model, limit: int) -> Iterator[tuple[list[Member], Array, Array]]:
        for fold, members in by_fold(model.scored_members).items():
            rows = self.folds[fold].validation
            if (scores := self._kept_scores(members)) is not None:
                yield members, rows, scores
                continue
            rows = subsample(rows, limit)
            for some in model.task.blocks(len(rows)):
                yield members, rows[some], model.mean_scores(members, self.data.x, rows[some])

    def _kept_scores(self, members: Sequence[Member]) -> Array | None:
        kept = {}
        for member in members:
            snapshot = self._snapshot_of(member)
            if snapshot is None or snapshot.held_out_scores is None:
                return None
            kept[member.variant] = snapshot.held_out_scores
        return weighted_mean(members, lambda member: kept[member.variant])

    def _snapshot_of(self, member: Member) -> Snapshot | None:
        snapshot = self.snapshots.get(member.variant * len(self.folds) + member.fold)
        return snapshot if snapshot and _is_of(snapshot, member) else None


def _overlaid(rows: Array, scores: Array, given: RowScores) -> Array:
    """`scores`, with the given ones for those of `rows` that have any."""
    lines, is_given = scores.reshape(len(rows), -1).copy(), np.isin(rows, given.rows)
    lines[is_given] = given.scores[np.searchsorted(given.rows, rows[is_given])]
    return lines.reshape(scores.shape)


def _is_of(snapshot: Snapshot, member: Member) -> bool:
    """A run's checkpoint may be ahead of its model file, or the file may have been replaced."""
    arena, best = member.network.arena, snapshot.best
    weights = arena.named(arena.values)
    return best.keys() == weights.keys() and all(np.array_equal(best[k], weights[k]) for k in best)
