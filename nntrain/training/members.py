"""Training members as a job that any worker can take, and go on with from a snapshot."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from time import perf_counter

from nntrain.config import Config, Document
from nntrain.config.plugins import PluginCode, Plugins, load_shipped
from nntrain.core.errors import InputError, JobError
from nntrain.experiment import Data, Experiment, prepare
from nntrain.runs.checkpoint import Snapshot
from nntrain.runs.folder import Record
from nntrain.tasks.metrics import Metrics
from nntrain.training.calibration import calibrated
from nntrain.training.jobs import program_identity
from nntrain.training.trainer import DivergedError, Supervisor, Trainer


def train_member(
    experiment: Experiment, fold: int, threads: int, start: Snapshot | None, supervisor: Supervisor
) -> tuple[Snapshot, str | None]:
    """Returns where the member got to, and what went wrong if it diverged."""
    if start is not None and start.position.finished:
        return start, None
    trainer = Trainer(experiment, fold, threads, start)
    try:
        return trainer.run(supervisor), None
    except DivergedError as failure:
        return trainer.snapshot(), str(failure)


@dataclass(frozen=True)
class Job:
    """A stretch of a fold member's training, or of a trial's. It holds all but the data."""

    document: Document
    plugins: PluginCode
    threads: int
    starts: Mapping[int, Snapshot]
    fold: int | None = None
    """One member; or None for each in turn, until `share` of all the training is done."""
    share: float = 1.0
    seconds: float = math.inf
    program: str = field(default_factory=program_identity)


@dataclass(frozen=True)
class Stint:
    snapshots: Mapping[int, Snapshot]
    failure: str | None = None
    validation: Metrics | None = None
    """The whole model's, once every member has finished."""
    seconds: float = 0.0


def run_job(job: Job, data: Data | None) -> Stint:
    """Without `data`, the worker reads it from disk, once."""
    began = perf_counter()
    if job.program != program_identity():
        raise JobError(
            f"A worker runs nntrain {program_identity()}, not {job.program}. Upgrade it."
        )
    snapshots = dict(job.starts)
    try:
        plugins = load_shipped(job.plugins)
        if data is None:
            data = read_once(job.document.validate(plugins), plugins)
        experiment = prepare(job.document, plugins, data)
        members, epochs = len(experiment.folds), experiment.config.training.epochs
        folds: Sequence[int] = (
            range(math.ceil(job.share * members)) if job.fold is None else [job.fold]
        )
        limit = _Limit(
            began + job.seconds, math.ceil(job.share * epochs) if members == 1 else epochs
        )
        for fold in folds:
            snapshots[fold], failure = train_member(
                experiment, fold, job.threads, snapshots.get(fold), limit
            )
            if failure is not None:
                return Stint(snapshots, failure)
    except InputError as error:
        return Stint(snapshots, str(error))
    validation = None
    if job.fold is None and sum(own.position.finished for own in snapshots.values()) == members:
        trained = [
            experiment.member(fold, job.threads, snapshots[fold].best) for fold in range(members)
        ]
        _, validation = calibrated(experiment, experiment.model(trained))
    return Stint(snapshots, None, validation, perf_counter() - began)


class _Limit(Supervisor):
    def __init__(self, deadline: float, last_epoch: int) -> None:
        self.deadline, self.last_epoch = deadline, last_epoch

    def advanced(self, fold: int, epochs: float, rows: int) -> None:
        self.stopping = perf_counter() > self.deadline

    def epoch_ended(self, record: Record) -> None:
        self.stopping |= "member" not in record and record["epoch"] >= self.last_epoch


_last_read: dict[str, Data] = {}


def read_once(config: Config, plugins: Plugins) -> Data:
    """Trials share their data, unless they vary how it is read."""
    if (key := Data.key(config)) not in _last_read:
        _last_read.clear()
        _last_read[key] = Data.read(config, plugins)
    return _last_read[key]
