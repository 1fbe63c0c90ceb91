"""Commands that make models and configs."""

import math
from pathlib import Path
from time import perf_counter
from typing import Annotated, Literal

import typer

from nntrain.cli.arguments import (
    ENGINE_HELP,
    Engine,
    Ignore,
    Json,
    Plugin,
    Scheduler,
    Settings,
    Target,
    Threads,
    document_from,
    plugins_from,
)
from nntrain.core.errors import InputError
from nntrain.core.notices import notices


def train(
    source: Annotated[
        Path | None, typer.Argument(metavar="CONFIG_OR_DATA", help="A YAML config, or just data.")
    ] = None,
    target: Target = None,
    ignore: Ignore = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, a new folder under runs/.")
    ] = None,
    settings: Settings = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Short for --set training.epochs=N.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Short for --set training.seed=N.")
    ] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="DATA", help="Short for --set data.test=DATA.")
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="N", help="Spend up to this long on a better model.")
    ] = None,
    resume: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Continue a stopped run.")
    ] = None,
    init_from: Annotated[
        Path | None,
        typer.Option(metavar="RUN", help="Start from this run's weights and preprocessing."),
    ] = None,
    threads: Threads = None,
    scheduler: Scheduler = None,
    engine: Annotated[
        Literal["fast", "numpy"] | None, typer.Option(help=f"{ENGINE_HELP} [default: fast]")
    ] = None,
    plugin: Plugin = None,
    json: Json = False,
) -> None:
    """Train a model from a config, or from data alone."""
    began = perf_counter()
    short = {
        "training.epochs": epochs,
        "training.seed": seed,
        "training.init_from": init_from and init_from.absolute(),
        "data.test": test and test.absolute(),
    }
    settings = [
        *(settings or ()),
        *(f"{key}={own}" for key, own in short.items() if own is not None),
    ]
    if resume is not None and any((source, target, ignore, out, settings, threads, minutes)):
        raise InputError("--resume takes its data and settings from the run. Leave the others out.")
    if resume is None and source is None:
        raise InputError("Say what to train: nntrain train CONFIG.yaml, or DATA --target COL.")
    plugins = plugins_from(plugin)
    if source is not None:
        document = document_from(source, settings, target, ignore)
        document.validate(plugins)  # Before the slower imports.
    from nntrain.api import resumer, starter
    from nntrain.cli.progress import watching
    from nntrain.cli.terminal import show, show_json
    from nntrain.cli.views import describe_outcome
    from nntrain.runs.folder import Run

    with watching() as observer:
        if resume is not None:
            run = Run.at(resume)
            outcome = resumer(run)(run, plugins, observer, scheduler, engine)
        else:
            given = document, plugins, out, threads, observer
            outcome = starter(minutes, began)(*given, scheduler=scheduler, engine=engine or "fast")
    if json:
        for warning in outcome.warnings:
            notices.warning(warning)
        show_json(outcome.summary())
    else:
        show(*describe_outcome(outcome))


def init(
    data: Annotated[Path, typer.Argument(help="A table, arrays, a folder of images or a text.")],
    target: Target = None,
    ignore: Ignore = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.yaml", help="By default, stdout.")
    ] = None,
    settings: Settings = None,
    engine: Engine = "fast",
    plugin: Plugin = None,
) -> None:
    """Look at the data, and write a short config that trains well."""
    from nntrain.cli.progress import introduce
    from nntrain.core.files import is_stream, shown, write_text
    from nntrain.training.drafting import draft_config
    from nntrain.training.preparation import prepare

    to_file = out is not None and not is_stream(out)
    if out and to_file and (out.exists() or out.suffix.lower() not in (".yaml", ".yml")):
        raise InputError(
            f"{shown(out)}: must be a new file that ends in .yaml. Choose another --out."
        )
    document = document_from(data, settings, target, ignore)
    experiment = prepare(
        document, plugins_from(plugin), pilots=True, engine=engine, shapes_only=True
    )
    introduce(experiment)
    if out is None:
        print(draft_config(experiment, Path()), end="")
    elif not to_file:
        write_text(out, draft_config(experiment, Path()))
    else:
        write_text(out, draft_config(experiment, out.parent))
        notices.info(f"Wrote {shown(out)}. Next: nntrain train {shown(out)}")


def tune(
    source: Annotated[Path, typer.Argument(metavar="CONFIG_OR_DATA")],
    target: Target = None,
    ignore: Ignore = None,
    trials: Annotated[
        int, typer.Option(min=1, metavar="N", help="In all, with earlier ones.")
    ] = 30,
    minutes: Annotated[
        float | None, typer.Option(min=0, metavar="N", help="Start no trial after this long.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, max=256, metavar="N", help="By default, one for each core.")
    ] = None,
    threads: Annotated[
        int | None, typer.Option(min=1, max=1024, metavar="N", help="For each worker.")
    ] = None,
    scheduler: Scheduler = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, a folder under studies/.")
    ] = None,
    settings: Settings = None,
    engine: Engine = "fast",
    plugin: Plugin = None,
    json: Json = False,
) -> None:
    """Search for better settings. The same command goes on after a stop."""
    document, plugins = document_from(source, settings, target, ignore), plugins_from(plugin)
    document.validate(plugins)
    if workers is not None and scheduler is not None:
        raise InputError("--workers is for this machine, and a cluster has its own. Leave it out.")
    from nntrain.cli.leaderboard import describe_board, watching_study
    from nntrain.cli.terminal import show, show_json, text
    from nntrain.cli.views import describe_model
    from nntrain.core.files import shown
    from nntrain.core.machine import available_cores
    from nntrain.runs.study import Study
    from nntrain.training import jobs
    from nntrain.tuning import search

    study = Study(out or Path("studies", document.name))
    budget = search.Budget(trials, math.inf if minutes is None else 60 * minutes)
    workers = workers or max(1, available_cores() // (threads or 1))
    threads = threads or (1 if scheduler else max(1, available_cores() // workers))
    pool = jobs.cluster(scheduler) if scheduler else jobs.local_processes(workers)
    with watching_study() as on_change:
        board, outcome = search.tune(
            document, plugins, study, budget, pool, threads, on_change, engine
        )
    config, run = shown(study.best_config), str(study.best_run)
    if json:
        found = {
            "metric": board.metric,
            "best": board.best().summary(),
            "validation": outcome.validation,
            "config": config,
            "run": run,
        }
        show_json(
            {
                "study": shown(study.folder),
                **found,
                "trials": [trial.summary() for trial in board.trials],
            }
        )
    else:
        verdict = f"{config} has the settings of trial {board.best().number}."
        if board.best().remark:
            verdict = f"No trial beat the start by more than noise, so {config} keeps its settings."
        show(describe_board(board), text(verdict), *describe_model(outcome))
