"""Everything that a stopped run needs in order to go on as if it had not stopped."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from nntrain.core import tensorfile
from nntrain.core.options import Options
from nntrain.core.tensorfile import prefixed, under
from nntrain.core.types import Array, Engine
from nntrain.tasks.metrics import Metrics


class Position(Options):
    """How far a member has come."""

    history: tuple[dict[str, Any], ...] = ()
    best_epoch: int | None = None
    finished: bool = False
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


class Origin(Options):
    """What the run began with."""

    threads: int
    engine: Engine = "fast"
    config: str
    """The text of config.yaml."""
    plugins: tuple[str, ...]
    fingerprints: tuple[int, ...]


@dataclass
class Checkpoint:
    origin: Origin
    members: dict[int, Snapshot]
    state: Literal["stopped", "diverged", "finished"] = "stopped"
    validation: Metrics | None = None

    def save(self, path: Path) -> None:
        members = dict(sorted(self.members.items()))
        description = {
            "origin": self.origin.model_dump(mode="json"),
            "state": self.state,
            "validation": self.validation,
            "members": {str(fold): own.position.model_dump() for fold, own in members.items()},
        }
        tensors: dict[str, Array] = {}
        for fold, snapshot in members.items():
            tensors |= prefixed(str(fold), snapshot.tensors)
        tensorfile.write(path, "checkpoint", description, tensors)

    @staticmethod
    def load(path: Path) -> "Checkpoint":
        with tensorfile.reading(path, "checkpoint") as (description, tensors):
            members = {
                int(fold): Snapshot(Position.model_validate(position), under(fold, tensors))
                for fold, position in description["members"].items()
            }
            origin = Origin.model_validate(description["origin"])
            return Checkpoint(origin, members, description["state"], description["validation"])

    def history(self) -> list[dict[str, Any]]:
        return [line for _, own in sorted(self.members.items()) for line in own.position.history]
