"""Beginning a run, or picking one up again."""

from collections.abc import Iterator, Mapping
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
from nntrain.runs.checkpoint import Checkpoint, Origin, Snapshot
from nntrain.runs.folder import Run
from nntrain.training.experiment import Experiment
from nntrain.training.jobs import cluster
from nntrain.training.observers import Observer
from nntrain.training.preparation import check_plugins, prepare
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
    with _connected(scheduler, plugins) as remote:
        experiment = prepare(document, plugins, pilots=True, engine=engine, threads=threads)
        check_plugins(experiment)
        if remote is not None and experiment.source is not None:
            raise InputError("--init-from cannot go with --scheduler. Leave one out.")
        run = None if not save else Run.numbered(document.name) if out is None else Run(out)
        return run_experiment(experiment, run, threads, observer, remote=remote)


def run_experiment(
    experiment: Experiment,
    run: Run | None,
    threads: int,
    observer: Observer | None = None,
    members: Mapping[int, Snapshot] | None = None,
    remote: Remote | None = None,
) -> Outcome:
    """`members` holds what has been trained already."""
    origin = Origin(
        threads=threads,
        engine=experiment.engine,
        config=dump_yaml(experiment.config.model_dump(mode="json")),
        plugins=experiment.head.plugin_names(experiment.encoders[0].shape),
        fingerprints=tuple(experiment.data.fingerprints()) if run else (),
        metric=experiment.task.main_metric,
    )
    session = Session(experiment, Checkpoint(origin, dict(members or {})), run, observer, remote)
    if run is None:
        return session.finish()
    with locked(run.folder):
        run.require_unused()
        session.checkpoint.save(run.checkpoint)  # First, so that a run with a config can resume.
        write_text(run.config, origin.config)
        return session.finish()


def resume_run(
    run: Run,
    plugins: Plugins = (),
    observer: Observer | None = None,
    scheduler: str | None = None,
    engine: Engine | None = None,
) -> Outcome:
    """By default, the run goes on with the engine that it began with."""
    if not run.config.is_file():
        raise InputError(f"{run}: is not a run folder: it has no config.yaml. Check the path.")
    with locked(run.folder), _connected(scheduler, plugins) as remote:
        checkpoint = Checkpoint.load(run.checkpoint)
        origin = checkpoint.origin
        document = origin.applied_to(Document.read(run.config))
        plugins = select_plugins(plugins, origin.plugins, str(run))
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
        if checkpoint.state == "finished":
            notices.info(f"{run} has already finished. There is nothing left to train.")
        run.write_history(checkpoint.history())
        return Session(experiment, checkpoint, run, observer, remote).finish()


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
def _connected(scheduler: str | None, plugins: Plugins) -> Iterator[Remote | None]:
    if scheduler is None:
        yield None
        return
    with cluster(scheduler) as workers:
        yield Remote(workers, shipped(plugins))
