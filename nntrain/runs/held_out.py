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
    folds: Sequence[Fold]
    snapshots: Mapping[int, Snapshot]
    """Where a snapshot has scores of its own, they are used: see `Validator`."""

    def rows(self, model: Model) -> Array:
        return np.concatenate([self.folds[m.fold].validation for m in model.validated_members])

    def some_scores(self, model: Model) -> tuple[Array, Array]:
        """Rows and their scores: all, unless that would take much memory."""
        limit = _MOST_SCORES // (model.task.width * len(model.validated_members))
        _, rows, scores = zip(*self._blocks(model, limit), strict=True)
        return np.concatenate(rows), np.concatenate(scores)

    def results(self, model: Model) -> Results:
        parts = []
        for member, rows, scores in self._blocks(model, len(self.data)):
            estimates = model.finish(scores)
            if member.trends is not None:
                estimates = member.trends.extend(estimates, self.data.x[rows])
            parts.append(model.task.results(self.data.y[rows], estimates, model.decision))
        return Results.joined(parts)

    def _blocks(self, model: Model, limit: int) -> Iterator[tuple[Member, Array, Array]]:
        for member in model.validated_members:
            rows, snapshot = self.folds[member.fold].validation, self.snapshots.get(member.fold)
            if snapshot is not None and snapshot.held_out_scores is not None:
                yield member, rows, snapshot.held_out_scores
                continue
            rows = subsample(rows, limit)
            for some in model.task.blocks(len(rows)):
                yield member, rows[some], model.member_scores(member, self.data.x, rows[some])
