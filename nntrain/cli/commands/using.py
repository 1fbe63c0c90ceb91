"""Commands that use trained models."""

import sys
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

import nntrain
from nntrain.cli.arguments import (
    RUN_HELP,
    Engine,
    Json,
    Plugin,
    ReadingSettings,
    Threads,
    plugins_from,
    reading_from,
)
from nntrain.core.notices import notices
from nntrain.core.wording import spell_number


def evaluate(
    run: Annotated[Path | None, typer.Argument(help=f"{RUN_HELP} By default, the latest.")] = None,
    data: Annotated[
        Path | None, typer.Argument(help="By default, the run's test data, or its validation rows.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The targets, if DATA is .npy or IDX.")
    ] = None,
    importance: Annotated[
        bool, typer.Option("--importance", help="Rank the columns by shuffling each.")
    ] = False,
    settings: ReadingSettings = None,
    threads: Threads = None,
    engine: Engine = "fast",
    plugin: Plugin = None,
    json: Json = False,
) -> None:
    """Score a model, beside a trivial baseline."""
    from nntrain.cli.scores import describe_evaluation, describe_importance
    from nntrain.cli.terminal import show, show_json
    from nntrain.core.files import shown
    from nntrain.evaluation import evaluate
    from nntrain.evaluation.importance import column_importance
    from nntrain.runs.folder import Run

    run, plugins = run or Run.latest().folder, plugins_from(plugin)
    model = nntrain.load(run, plugins, threads, engine)
    source = data if labels is None or data is None else (data, labels)
    result = evaluate(model, run, source, plugins, reading_from(settings))
    ranking = column_importance(result) if importance else None
    if json:
        report: dict[str, Any] = {
            "run": shown(run),
            "data": result.subject,
            **result.metrics,
            "baseline": result.baseline,
            **model.task.details(result.results),
        }
        if ranking is not None:
            report["importance"] = [entry._asdict() for entry in ranking]
        show_json(report)
        return
    show(*describe_evaluation(result, shown(run)))
    if ranking is not None:
        show("", describe_importance(ranking, model.task.error_metric))


def predict(
    run: Annotated[Path, typer.Argument(help=RUN_HELP)],
    data: Annotated[Path, typer.Argument(help="The rows or images to predict.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .csv, .jsonl or .parquet file, not stdout."),
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="A column to copy to the output.")
    ] = None,
    layer: Annotated[
        int | None,
        typer.Option(metavar="N", help="Write this layer's outputs, as `summary` numbers them."),
    ] = None,
    settings: ReadingSettings = None,
    threads: Threads = None,
    engine: Engine = "fast",
    plugin: Plugin = None,
) -> None:
    """Write a prediction for each row, in order."""
    from nntrain.core.files import shown
    from nntrain.evaluation.predictions import predictions
    from nntrain.evaluation.writers import save_predictions, write_csv
    from nntrain.runs.outputs import check_output

    model = nntrain.load(run, plugins_from(plugin), threads, engine)
    batches = predictions(model, data, keep or (), reading_from(settings), layer)
    if out is None:
        write_csv(batches, sys.stdout.buffer, sys.stdout.isatty())
        sys.stdout.flush()
        return
    check_output(out, [run], [data, *(plugin or ())])
    save_predictions(batches, out)
    notices.info(f"Wrote {shown(out)}")


def generate(
    run: Annotated[
        Path | None,
        typer.Argument(
            help=f"{RUN_HELP} By default, the latest. Or a GPT-2: OWNER/NAME or its folder."
        ),
    ] = None,
    prompt: Annotated[str, typer.Option(metavar="TEXT", help="What to continue.")] = "",
    length: Annotated[int, typer.Option(min=0, metavar="N", help="How many tokens to add.")] = 500,
    temperature: Annotated[
        float, typer.Option(min=0, metavar="T", help="Lower is safer; 0 takes the likeliest token.")
    ] = 0.8,
    top_k: Annotated[
        int | None, typer.Option(min=1, metavar="K", help="Draw only from the K likeliest tokens.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Gives the same text each time.")
    ] = None,
    threads: Threads = None,
    engine: Engine = "fast",
    plugin: Plugin = None,
) -> None:
    """Write text with a language model."""
    from nntrain.cli.terminal import stream
    from nntrain.model.published import names_a_checkpoint, published_model
    from nntrain.runs.folder import Run

    if run is not None and names_a_checkpoint(run):
        model = published_model(run.as_posix(), threads, engine)
    else:
        model = nntrain.load(run or Run.latest().folder, plugins_from(plugin), threads, engine)
    stream(chain([prompt], model.stream(prompt, length, temperature, top_k, seed)))


def export(
    run: Annotated[Path, typer.Argument(help=RUN_HELP)],
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="Where to write.")],
    engine: Engine = "fast",
    plugin: Plugin = None,
) -> None:
    """Write the model as ONNX, preprocessing included, and check it."""
    from nntrain.export import export
    from nntrain.runs.outputs import check_output

    check_output(out, [run], plugin or (), [".onnx"])
    difference = export(nntrain.load(run, plugins_from(plugin), engine=engine), out)
    _say_written(out, f". In ONNX Runtime it is within {difference:.1e} of the model.")


def report(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Runs, or a study's folder.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="Where to write.")] = Path(
        "report.html"
    ),
    engine: Engine = "fast",
    plugin: Plugin = None,
) -> None:
    """Write one offline page of plots and mistakes. Several runs are compared."""
    from nntrain.report import write_report
    from nntrain.runs.outputs import check_output

    check_output(out, runs, plugin or (), [".html", ".htm"])
    write_report(runs, out, plugins_from(plugin), engine)
    _say_written(out)


def _say_written(out: Path, remark: str = "") -> None:
    from nntrain.cli.terminal import show
    from nntrain.core.files import is_stream, shown

    if not is_stream(out):  # It may be stdout, which must then hold nothing else.
        show(f"Wrote {shown(out)}{remark}")


def runs(
    folder: Annotated[Path, typer.Argument(help="The folder that holds them.")] = Path("runs"),
    json: Json = False,
) -> None:
    """List runs, with their state and best score."""
    from nntrain.cli.terminal import show, show_json, table
    from nntrain.runs.listing import list_runs

    found = list_runs(folder)
    if json:
        show_json({"runs": [asdict(status) for status in found]})
        return
    rows = [
        (one.run, one.state, one.epochs, f"{one.metric or ''} {spell_number(one.score)}")
        for one in found
    ]
    show(
        table(["run", "state", "epochs", "validation"], rows, left=2)
        if rows
        else f"{folder} holds no runs."
    )
