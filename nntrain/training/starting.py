"""Beginning a run, or picking one up again."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nntrain.config import Document
from nntrain.config.plugins import Plugins, select_plugins, shipped
from nntrain.config.yaml_text import dump_yaml, parse_yaml
from nntrain.core.errors import InputError
from nntrain.core.files import locked, write_text
from nntrain.core.machine import thread_count
from nntrain.core.notices import notices
from nntrain.core.types import Engine
from nntrain.data.options import Source
from nntrain.runs.checkpoint import Checkpoint, Origin
from nntrain.runs.folder import Run
from nntrain.training.checks import check_plugins
from nntrain.training.experiment import Experiment
from nntrain.training.jobs import cluster
from nntrain.training.observers import Observer
from nntrain.training.preparation import prepare
from nntrain.training.session import Outcome, Remote, Session


def start_run(
    document: Document,
    plugins: Plugins = (),
    out: Path | None = None,
    threads: int | None = None,
    observer: Observer | None = None,
    save: bool = True,
    scheduler: str | None = None,
    engine: Engine = "fast",
) -> Outcome:
    if save and out is not None:
        Run(out).require_unused()
    threads = thread_count(threads)
    with connected(scheduler, plugins) as remote:
        experiment = checked(document, plugins, threads, engine, remote)
        if not save:
            checkpoint = Checkpoint(origin_of(experiment, threads, ()), {})
            return Session(experiment, checkpoint, None, observer, remote).finish()
        run = Run.numbered(document.name) if out is None else Run(out)
        with locked(run.folder):
            checkpoint = begin(experiment, run, threads)
            return Session(experiment, checkpoint, run, observer, remote).finish()


def checked(
    document: Document, plugins: Plugins, threads: int, engine: Engine, remote: Remote | None
) -> Experiment:
    """The experiment of a new run, once nothing stands in the way of training it."""
    experiment = prepare(document, plugins, pilots=True, engine=engine, threads=threads)
    check_plugins(experiment)
    if any(own.config.training.precision == "bfloat16" for own in experiment.variants):
        notices.warning("nntrain has no bfloat16 kernel for this processor, and trains in float32.")
    if remote is not None and experiment.source is not None:
        raise InputError("--init-from cannot go with --scheduler. Leave one out.")
    return experiment


def begin(experiment: Experiment, run: Run, threads: int) -> Checkpoint:
    """Write a new run's first files."""
    run.require_unused()
    checkpoint = Checkpoint(origin_of(experiment, threads, experiment.data.fingerprints()), {})
    checkpoint.save(run.checkpoint)  # First, so that a run with a config can resume.
    write_text(run.config, checkpoint.origin.config)
    return checkpoint


def origin_of(experiment: Experiment, threads: int, fingerprints: Sequence[int]) -> Origin:
    used = (
        own.head.plugin_names(own.encoders[0].shape) for own in (experiment, *experiment.ensemble)
    )
    return Origin(
        threads=threads,
        engine=experiment.engine,
        config=dump_yaml(experiment.config.model_dump(mode="json")),
        plugins=tuple(sorted(set().union(*used))),
        fingerprints=tuple(fingerprints),
        metric=experiment.task.main_metric,
    )


def resume_run(
    run: Run,
    plugins: Plugins = (),
    observer: Observer | None = None,
    scheduler: str | None = None,
    engine: Engine | None = None,
) -> Outcome:
    """By default, the run goes on with the engine that it began with."""
    with reopened(run, plugins, engine) as (experiment, checkpoint, plugins):
        if checkpoint.state == "finished":
            notices.info(f"{run} has already finished. There is nothing left to train.")
        with connected(scheduler, plugins) as remote:
            return Session(experiment, checkpoint, run, observer, remote).finish()


@contextmanager
def reopened(
    run: Run, offered: Plugins, engine: Engine | None
) -> Iterator[tuple[Experiment, Checkpoint, Plugins]]:
    """Lock a run, and check that its config and data are those that it began with."""
    if not run.config.is_file():
        raise InputError(f"{run}: is not a run folder: it has no config.yaml. Check the path.")
    with locked(run.folder):
        run.finish_replacing()
        checkpoint = Checkpoint.load(run.checkpoint)
        origin = checkpoint.origin
        document = origin.applied_to(Document.read(run.config))
        plugins = select_plugins(offered, origin.plugins, str(run))
        began_with = origin.applied_to(Document(parse_yaml(origin.config, str(run)).values))
        if _settings(document, plugins) != _settings(began_with, plugins):
            raise InputError(
                f"{run}/config.yaml: has changed since the run began. Undo the change, or train "
                "from it as a new run."
            )
        experiment = prepare(
            document, plugins, engine=engine or origin.engine, threads=origin.threads
        )
        fix = "Restore it, or start a new run."
        experiment.data.require_unchanged(origin.fingerprints, experiment.config.data, fix)
        run.write_history(checkpoint.history())
        yield experiment, checkpoint, plugins


def _settings(document: Document, plugins: Plugins) -> dict[str, Any]:
    """The settings without their paths. Files may move, because their contents are checked."""
    config = document.validate(plugins, data_exists=False)
    paths = {"train", "test", "tokenizer"}
    if isinstance(config.data.validation, Source):
        paths.add("validation")
    values = config.model_dump(mode="json", exclude={"data": paths, "training": {"init_from"}})
    for published in (*values["data"].get("encoders", {}).values(), *(values["model"] or ())):
        if published and published.get("checksum"):
            del published["name"]
    return values


@contextmanager
def connected(scheduler: str | None, plugins: Plugins) -> Iterator[Remote | None]:
    if scheduler is None:
        yield None
        return
    with cluster(scheduler) as workers:
        yield Remote(workers, shipped(plugins))
