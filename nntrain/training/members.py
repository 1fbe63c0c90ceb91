"""Training members as jobs, which any worker can run or continue from a snapshot."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from time import perf_counter

from nntrain.config import Config, Document
from nntrain.config.plugins import PluginCode, Plugins, load_shipped
from nntrain.core.errors import InputError, JobError
from nntrain.core.types import Engine
from nntrain.data.training_data import TrainingData
from nntrain.runs.checkpoint import Snapshot
from nntrain.runs.data import data_key, read_data
from nntrain.runs.folder import EpochRecord
from nntrain.training.evidence import Evidence, evidence_of
from nntrain.training.experiment import Experiment
from nntrain.training.jobs import program_identity
from nntrain.training.observers import Supervisor
from nntrain.training.preparation import prepare
from nntrain.training.trainer import DivergedError, Trainer


def train_member(
    experiment: Experiment,
    number: int,
    threads: int,
    snapshots: Mapping[int, Snapshot],
    supervisor: Supervisor,
) -> tuple[Snapshot, str | None]:
    """Returns where the member got to, and what went wrong if it diverged."""
    if (start := snapshots.get(number)) is not None and start.position.finished:
        return start, None
    variant, fold = experiment.located(number)
    repeats = experiment.folds[fold].repeats
    original = None if repeats is None else snapshots[number - fold + repeats].position
    trainer = Trainer(experiment.variants[variant], fold, threads, start, original)
    try:
        return trainer.run(supervisor), None
    except DivergedError as failure:
        return trainer.snapshot(), str(failure)


@dataclass(frozen=True)
class Job:
    """Part of the training of a member or a trial. It holds everything but the data."""

    document: Document
    plugins: PluginCode
    threads: int
    engine: Engine
    starts: Mapping[int, Snapshot]
    fold: int | None = None
    """One member; or None for each in turn, until `share` of all the training is done."""
    share: float = 1.0
    seconds: float = math.inf
    program: str = field(default_factory=program_identity)


@dataclass(frozen=True)
class JobResult:
    snapshots: Mapping[int, Snapshot]
    failure: str | None = None
    seconds: float = 0.0
    evidence: Evidence | None = None
    """Once every member of a trial has finished."""


def run_job(job: Job, data: TrainingData | None) -> JobResult:
    """Without `data`, the worker reads it from disk, once."""
    began = perf_counter()
    if job.program != program_identity():
        raise JobError(
            f"A worker runs nntrain {program_identity()}, not {job.program}. Upgrade it."
        )
    snapshots = dict(job.starts)
    try:
        plugins = load_shipped(job.plugins)
        config = job.document.validate(plugins, data_exists=data is None)
        rows = data or read_once(config, plugins)
        experiment = prepare(job.document, plugins, rows, engine=job.engine, threads=job.threads)
        if data is None:  # The next job may want the same features.
            _last_read[data_key(config)] = experiment.data
        members, epochs = experiment.size, experiment.config.training.epochs
        limit = _Limit(
            began + job.seconds, math.ceil(job.share * epochs) if members == 1 else epochs
        )
        numbers = experiment.numbers_in(slice(math.ceil(job.share * members)))
        for number in numbers if job.fold is None else [job.fold]:
            limit.stopping = False
            snapshots[number], failure = train_member(
                experiment, number, job.threads, snapshots, limit
            )
            if failure is not None:
                return JobResult(snapshots, failure)
    except InputError as error:
        return JobResult(snapshots, str(error))
    evidence, finished = None, sum(own.position.finished for own in snapshots.values())
    if job.fold is None and finished == members * len(experiment.variants):
        evidence = evidence_of(experiment, snapshots, job.threads)
    return JobResult(snapshots, None, perf_counter() - began, evidence)


class _Limit(Supervisor):
    def __init__(self, deadline: float, last_epoch: int) -> None:
        self.deadline, self.last_epoch = deadline, last_epoch

    def advanced(self, member: int, epochs: float, rows: int) -> None:
        self.stopping = perf_counter() > self.deadline

    def epoch_ended(self, record: EpochRecord) -> None:
        self.stopping |= "member" not in record and record["epoch"] >= self.last_epoch


_last_read: dict[str, TrainingData] = {}


def read_once(config: Config, plugins: Plugins) -> TrainingData:
    """Trials share their data, unless they vary how it is read."""
    if (key := data_key(config)) not in _last_read:
        _last_read.clear()
        _last_read[key] = read_data(config, plugins)
    return _last_read[key]
