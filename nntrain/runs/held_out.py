"""Scoring each validation row by the member that held it out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nntrain.core.types import Array
from nntrain.data.dataset import Dataset, subsample
from nntrain.data.splits import Fold
from nntrain.model import Member, Model
from nntrain.runs.checkpoint import Snapshot
from nntrain.tasks import Results

_MOST_SCORES = 1 << 22


@dataclass(frozen=True)
class HeldOut:
    """The members' validation rows, one member after another."""

    data: Dataset
    training: Dataset
    folds: Sequence[Fold]
    snapshots: Mapping[int, Snapshot]
    """Where a snapshot has scores of its own, they are used: see `Validator`."""

    def rows(self, model: Model) -> Array:
        return np.concatenate([self.folds[m.fold].validation for m in model.scored_members])

    def some_scores(self, model: Model) -> tuple[Array, Array]:
        """Rows and their scores: all, unless that would take much memory."""
        limit = _MOST_SCORES // (model.task.width * model.task.answers * len(model.scored_members))
        _, rows, scores = zip(*self._blocks(model, max(limit, 1)), strict=True)
        return np.concatenate(rows), np.concatenate(scores)

    def results(self, model: Model) -> Results:
        parts = []
        for member, rows, scores in self._blocks(model, len(self.data)):
            decision = model.decision
            # The held-out targets must not widen the limits.
            if any(own.limits for own in (decision, *decision.parts)):
                own = self.training.targets_to_fit(self.folds[member.fold].train)
                decision = model.task.calibrate_on_training(decision, own)
            estimates = model.task.estimates(scores, decision)
            if member.trends is not None:
                estimates = member.trends.extend(estimates, self.data.x[rows])
            parts.append(model.task.results(self.data.y[rows], estimates, model.decision))
        return Results.joined(parts)

    def _blocks(self, model: Model, limit: int) -> Iterator[tuple[Member, Array, Array]]:
        for member in model.scored_members:
            rows, snapshot = self.folds[member.fold].validation, self.snapshots.get(member.fold)
            if snapshot and snapshot.held_out_scores is not None and _is_of(snapshot, member):
                yield member, rows, snapshot.held_out_scores
                continue
            rows = subsample(rows, limit)
            for some in model.task.blocks(len(rows)):
                yield member, rows[some], model.member_scores(member, self.data.x, rows[some])


def _is_of(snapshot: Snapshot, member: Member) -> bool:
    """A run's checkpoint may be ahead of its model file, or the file may have been replaced."""
    arena, best = member.network.arena, snapshot.best
    weights = arena.named(arena.values)
    return best.keys() == weights.keys() and all(np.array_equal(best[k], weights[k]) for k in best)
