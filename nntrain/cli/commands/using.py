"""Commands that use trained models."""

import os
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
    Threshold,
    plugins_from,
    reading_from,
    without_threshold,
)
from nntrain.core.errors import InputError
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
    threshold: Threshold = None,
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
    from nntrain.evaluation.overlap import warn_of_copies
    from nntrain.runs.folder import Run

    if labels is not None and data is None:
        raise InputError("--labels gives the targets of DATA. Name that too, after the run.")
    run, plugins = run or Run.latest().folder, plugins_from(plugin)
    settings, threshold = without_threshold(settings, threshold)
    model = nntrain.load(run, plugins, threads, engine).with_threshold(threshold)
    source = data if labels is None else (data, labels)
    result = evaluate(model, run, source, plugins, reading_from(settings))
    if result.source is not None:
        warn_of_copies(model, run, *result.source)
    ranking = column_importance(result) if importance else None
    if json:
        report: dict[str, Any] = {
            "run": shown(run),
            "data": result.subject,
            **result.metrics,
            "baseline": result.baseline,
            **model.task.details(result.results),
        }
        tables = {"thresholds": result.thresholds(), "intervals": result.coverage()}
        report |= {name: rows for name, rows in tables.items() if rows}
        if len(in_use := [row["threshold"] for row in tables["thresholds"] if row["in_use"]]) == 1:
            report["threshold"] = in_use[0]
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
    interval: Annotated[
        float | None,
        typer.Option(metavar="LEVEL", help="Add bounds that hold this share of true values: 0.8."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each column's effect on each row.")
    ] = False,
    threshold: Threshold = None,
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

    settings, threshold = without_threshold(settings, threshold)
    model = nntrain.load(run, plugins_from(plugin), threads, engine).with_threshold(threshold)
    batches = predictions(model, data, keep or (), reading_from(settings), layer, interval, explain)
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
    threshold: Threshold = None,
    engine: Engine = "fast",
    plugin: Plugin = None,
) -> None:
    """Write the model as ONNX, preprocessing included, and check it."""
    from nntrain.cli.terminal import show, table
    from nntrain.core.files import is_stream
    from nntrain.export import export
    from nntrain.runs.outputs import check_output

    check_output(out, [run], plugin or (), [".onnx"])
    model = nntrain.load(run, plugins_from(plugin), engine=engine).with_threshold(threshold)
    difference, inputs, outputs = export(model, out)
    _say_written(out, f". In ONNX Runtime it is within {difference:.1e} of the model.")
    if not is_stream(out):
        ports = [("input", *own) for own in inputs] + [("output", *own) for own in outputs]
        show(table(["", "name", "type", "shape"], ports, left=4))


def report(
    runs: Annotated[
        list[Path],
        typer.Argument(
            metavar="RUN... [DATA]", help="Runs or studies, and then any data to score them on."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="Where to write.")] = Path(
        "report.html"
    ),
    data: Annotated[Path | None, typer.Option(metavar="FILE", help="The same as DATA.")] = None,
    threshold: Threshold = None,
    settings: ReadingSettings = None,
    engine: Engine = "fast",
    plugin: Plugin = None,
) -> None:
    """Write one offline page of plots and mistakes. Several runs are compared."""
    from nntrain.report import Scoring, write_report
    from nntrain.runs.listing import is_data
    from nntrain.runs.outputs import check_output

    if data is None and len(runs) > 1 and is_data(runs[-1]):
        *runs, data = runs
    check_output(out, runs, [*(plugin or ()), *filter(None, [data])], [".html", ".htm"])
    settings, threshold = without_threshold(settings, threshold)
    write_report(
        runs, out, Scoring(plugins_from(plugin), engine, data, reading_from(settings), threshold)
    )
    _say_written(out)


def serve(
    run: Annotated[Path, typer.Argument(help=RUN_HELP)],
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="With 0, any free one.")
    ] = 8000,
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="Any but loopback needs a token in NNTRAIN_TOKEN."),
    ] = "127.0.0.1",
    threshold: Threshold = None,
    threads: Threads = None,
    engine: Engine = "fast",
    plugin: Plugin = None,
) -> None:
    """Answer requests for predictions over HTTP."""
    from nntrain import serving

    model = nntrain.load(run, plugins_from(plugin), threads, engine).with_threshold(threshold)
    serving.serve(model, host, port, os.environ.get("NNTRAIN_TOKEN") or None)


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
