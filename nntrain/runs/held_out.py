"""Scoring each validation row by the member that held it out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nntrain.core.types import Array
from nntrain.data.splits import Fold
from nntrain.model import Model
from nntrain.runs.checkpoint import Snapshot


@dataclass(frozen=True)
class HeldOut:
    """The members' validation rows, one member after another."""

    x: Array
    parts: Sequence[Array]
    """Each member's rows of `x`."""
    scores: Array

    @staticmethod
    def of(
        model: Model, x: Array, folds: Sequence[Fold], snapshots: Mapping[int, Snapshot]
    ) -> "HeldOut":
        """Where a snapshot has scores of its own, they are used: see `Validator`."""
        parts, scores = [], []
        for member in model.validated_members:
            parts.append(rows := folds[member.fold].validation)
            saved = snapshots[member.fold].held_out_scores if member.fold in snapshots else None
            scores.append(model.member_scores(member, x, rows) if saved is None else saved)
        return HeldOut(x, parts, np.concatenate(scores))

    @property
    def rows(self) -> Array:
        return np.concatenate(self.parts)

    def estimates(self, model: Model) -> Array:
        ends = np.cumsum([len(rows) for rows in self.parts])
        pieces = np.split(model.finish(self.scores), ends[:-1])
        return np.concatenate(
            [
                own if member.trends is None else member.trends.extend(own, self.x[rows])
                for member, own, rows in zip(
                    model.validated_members, pieces, self.parts, strict=True
                )
            ]
        )
