"""Training from Python."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

from nntrain.config import Document
from nntrain.config.plugins import PluginSource, load_plugins
from nntrain.core.notices import notices
from nntrain.core.types import Engine
from nntrain.model import Model
from nntrain.runs.folder import Run
from nntrain.training.session import Outcome
from nntrain.training.starting import resume_run, start_run


def train(
    config: Any,
    *,
    target: Sequence[str] | str | None = None,
    ignore: Sequence[str] | str | None = None,
    settings: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    save: bool = True,
    plugins: Iterable[PluginSource] = (),
    threads: int | None = None,
    engine: Engine = "fast",
    minutes: float | None = None,
) -> Model:
    """Train a model and return it.

    `config` is a YAML file, a dict of the same shape, or just data: a path, a pandas or Polars
    frame, or an (x, y) pair of arrays. `settings` are as for `--set`: {"optimizer.lr": 3e-4}.
    The run is saved in `out`, or in a new folder under runs/, unless `save` is false. With
    `minutes`, up to that long is spent on a better model.
    """
    start = starter(minutes, perf_counter())
    document = Document.of(config, (settings or {}).items(), target, ignore)
    folder = None if out is None else Path(out)
    loaded = load_plugins(plugins)
    outcome = start(document, loaded, folder, threads, save=save, engine=engine)
    for warning in outcome.warnings:
        notices.warning(warning)
    return outcome.model


def starter(minutes: float | None, began: float) -> Callable[..., Outcome]:
    """`start_run`, or its timed version. `minutes` count from the `perf_counter` at `began`."""
    if minutes is None:
        return start_run
    from nntrain.tuning.timed import start_timed_run  # Few runs need it, so it is imported late.
    from nntrain.tuning.timing import Clock

    return partial(start_timed_run, Clock.of(minutes, began))


def resumer(run: Run) -> Callable[..., Outcome]:
    """`resume_run`, or its timed version for a run that has time left."""
    if not run.plan.exists():
        return resume_run
    from nntrain.tuning.timed import resume_timed_run

    return resume_timed_run
