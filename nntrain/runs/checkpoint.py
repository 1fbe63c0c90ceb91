"""Everything that a stopped run needs in order to go on as if it had not stopped."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from nntrain.config import Document
from nntrain.core import tensorfile
from nntrain.core.options import Options
from nntrain.core.tensorfile import prefixed, under
from nntrain.core.types import Array, Engine
from nntrain.tasks.metrics import Metrics

HELD_OUT_SCORES = "scores"


def _from_format_1(description: dict[str, Any]) -> None:
    """Format 1 had other rules for kinds, spellings, copies and inner folds."""
    description["origin"]["settings"] = [("data.legacy", True)]


_MIGRATIONS = {1: _from_format_1}


class Position(Options):
    """How far a member has come."""

    history: tuple[dict[str, Any], ...] = ()
    best_epoch: int | None = None
    finished: bool = False
    refit: bool = False
    """Whether it repeats another member's training, on all rows. The history leaves it out."""
    step: int = 0
    """Within the epoch under way, as are `loss_sum` and `seconds`."""
    loss_sum: float = 0.0
    seconds: float = 0.0
    rng: dict[str, Any] | None = None


@dataclass(frozen=True)
class Snapshot:
    position: Position
    tensors: Mapping[str, Array]
    """Named "best/0.weight"; until it is finished, also "weights/", "average/" and the moments."""

    @property
    def best(self) -> dict[str, Array]:
        return under("best", self.tensors)

    @property
    def held_out_scores(self) -> Array | None:
        """Scores of the validation rows, from epochs that the rows did not choose themselves."""
        return self.tensors.get(f"validation/{HELD_OUT_SCORES}")


class RowScores(NamedTuple):
    rows: Array
    """Validation rows, in ascending order."""
    scores: Array
    """A line for each."""


class Origin(Options):
    """What the run began with."""

    threads: int
    engine: Engine = "fast"
    config: str
    """The text of config.yaml."""
    plugins: tuple[str, ...]
    fingerprints: tuple[int, ...]
    metric: str | None = None
    """The metric that leads the run's scores."""
    settings: tuple[tuple[str, Any], ...] = ()
    """Laid over the config, so that the data is read and split as it was when the run began."""

    def applied_to(self, document: Document) -> Document:
        return replace(document, settings=self.settings)


@dataclass
class Checkpoint:
    origin: Origin
    members: dict[int, Snapshot]
    """By number: the folds of the first variant, then those of the next."""
    state: Literal["stopped", "diverged", "finished"] = "stopped"
    validation: Metrics | None = None
    cross_fitted: RowScores | None = None
    """An ensemble's scores of the validation rows: see `HeldOut`."""

    def save(self, path: Path) -> None:
        members = dict(sorted(self.members.items()))
        description = {
            "origin": self.origin.model_dump(mode="json"),
            "state": self.state,
            "validation": self.validation,
            "members": {str(fold): own.position.model_dump() for fold, own in members.items()},
        }
        tensors: dict[str, Array] = {}
        if self.cross_fitted is not None:
            tensors |= prefixed("cross_fitted", self.cross_fitted._asdict())
        for fold, snapshot in members.items():
            tensors |= prefixed(str(fold), snapshot.tensors)
        tensorfile.write(path, "checkpoint", description, tensors)

    @staticmethod
    def load(path: Path) -> Checkpoint:
        with tensorfile.reading(path, "checkpoint", _MIGRATIONS) as (description, tensors):
            members = {
                int(fold): Snapshot(Position.model_validate(position), under(fold, tensors))
                for fold, position in description["members"].items()
            }
            origin = Origin.model_validate(description["origin"])
            cross_fitted = RowScores(**own) if (own := under("cross_fitted", tensors)) else None
            ending = description["state"], description["validation"], cross_fitted
            return Checkpoint(origin, members, *ending)

    def history(self) -> list[dict[str, Any]]:
        """A trainer knows only its fold, so the members of later variants are numbered here."""
        positions = {
            key: own.position for key, own in self.members.items() if not own.position.refit
        }
        return [
            line | {"member": number} if len(positions) > 1 else line
            for number, position in sorted(positions.items())
            for line in position.history
        ]
