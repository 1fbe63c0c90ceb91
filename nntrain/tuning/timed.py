"""Beginning and resuming `train --minutes`.

The starting config trains in the run's folder like any other. Each ensemble then takes its place.
"""

import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from time import perf_counter

from nntrain.config import Document
from nntrain.config.plugins import Plugins
from nntrain.core.files import locked
from nntrain.core.machine import thread_count
from nntrain.core.types import Engine
from nntrain.runs.folder import Run
from nntrain.training.observers import Observer
from nntrain.training.session import Outcome, Session
from nntrain.training.starting import begin, checked, connected, reopened
from nntrain.tuning.planning import Plan, planned
from nntrain.tuning.presets import require_validation
from nntrain.tuning.scheduling import TimedSearch
from nntrain.tuning.timing import Clock
from nntrain.tuning.trials import Trials


def start_timed_run(
    clock: Clock,
    document: Document,
    plugins: Plugins = (),
    out: Path | None = None,
    threads: int | None = None,
    observer: Observer | None = None,
    save: bool = True,
    scheduler: str | None = None,
    engine: Engine = "fast",
) -> Outcome:
    threads = thread_count(threads)
    with ExitStack() as stack:
        if not save:
            out = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if out is not None:
            Run(out).require_unused()
        remote = stack.enter_context(connected(scheduler, plugins))
        start = checked(document, plugins, threads, engine, remote)
        require_validation(document, start)
        workers = threads if remote is None else remote.workers.count()
        plan, completed, start = planned(document, plugins, start, clock, threads, workers)
        run = Run.numbered(document.name) if out is None else Run(out)
        stack.enter_context(locked(run.folder))
        checkpoint = begin(start, run, threads)
        shutil.rmtree(run.trials, ignore_errors=True)
        plan.save(run)
        trials = Trials(run.trials, completed, plugins, start, threads)
        search = TimedSearch(run, plan, trials, clock, remote, keeps_run=save)
        outcome = search.finish(Session(start, checkpoint, run, observer, remote))
        return outcome if save else replace(outcome, run=None)


def resume_timed_run(
    run: Run,
    plugins: Plugins = (),
    observer: Observer | None = None,
    scheduler: str | None = None,
    engine: Engine | None = None,
) -> Outcome:
    """It goes on for the time that was left."""
    began = perf_counter()
    with (
        reopened(run, plugins, engine) as (experiment, checkpoint, plugins),
        connected(scheduler, plugins) as remote,
    ):
        plan, threads = Plan.load(run), checkpoint.origin.threads
        document, start = plan.start_of(experiment, plugins, threads)
        trials = Trials(run.trials, document, plugins, start, threads)
        session = None if trials.finished() else Session(start, checkpoint, run, observer, remote)
        clock = Clock(plan.seconds, began - plan.spent)
        return TimedSearch(run, plan, trials, clock, remote).finish(session)
