"""How a trainer reports its progress, and is told to stop."""

from nntrain.runs.checkpoint import Snapshot
from nntrain.runs.folder import EpochRecord, Run
from nntrain.training.experiment import Experiment


class Observer:
    """Receives events as training goes on. Members may call it from several threads."""

    def started(self, experiment: Experiment, run: Run | None, history: list[EpochRecord]) -> None:
        pass

    def advanced(self, member: int, epochs: float, rows: int) -> None:
        """The member of this number has done `epochs` in all, and `rows` since its last report."""

    def epoch_ended(self, record: EpochRecord) -> None:
        pass


class Supervisor(Observer):
    """An observer that can also stop a trainer, or ask for its state."""

    stopping = False

    def wants_snapshot(self, member: int) -> bool:
        return False

    def keep(self, member: int, snapshot: Snapshot) -> None:
        pass
