"""Commands that check and explain."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

import nntrain
from nntrain.cli.arguments import (
    Engine,
    Json,
    Plugin,
    Settings,
    Threads,
    document_from,
    plugins_from,
)
from nntrain.core.errors import InputError


def gradcheck(
    config: Annotated[Path | None, typer.Argument(help="By default, every layer and loss.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the random inputs and parameters.")] = 0,
    only: Annotated[
        str | None, typer.Option(metavar="NAME", help="Check just this layer or loss.")
    ] = None,
    settings: Settings = None,
    engine: Engine = "fast",
    plugin: Plugin = None,
    json: Json = False,
) -> None:
    """Check backward passes against finite differences."""
    from nntrain.cli.scores import describe_checks
    from nntrain.cli.terminal import show, show_json
    from nntrain.gradcheck import check_everything, check_stack
    from nntrain.training.preparation import prepare

    plugins = plugins_from(plugin)
    if config is None:
        checks = list(check_everything(plugins, seed, engine, only))
    else:
        experiment = prepare(document_from(config, settings), plugins, shapes_only=True)
        checks = [
            replace(check, name=f"ensemble[{index}] {check.name}") if experiment.ensemble else check
            for index, own in enumerate(experiment.variants)
            for check in check_stack(own.head, own.plan.input_shape, seed, engine, only)
        ]
    passed = all(check.status == "pass" for check in checks)
    if json:
        show_json({"passed": passed, "checks": [asdict(check) for check in checks]})
    else:
        show(*describe_checks(checks))
    raise typer.Exit(0 if passed else 1)


def summary(
    source: Annotated[Path, typer.Argument(metavar="CONFIG_OR_RUN")],
    settings: Settings = None,
    plugin: Plugin = None,
    json: Json = False,
) -> None:
    """Validate, then show each layer's shape, parameters and memory."""
    from nntrain.cli.terminal import show, show_json
    from nntrain.cli.views import describe_stack
    from nntrain.network.planning import scoring_rows
    from nntrain.network.summary import stack_summary
    from nntrain.runs.listing import is_data
    from nntrain.training.preparation import prepare

    if source.suffix.lower() in (".yaml", ".yml") or is_data(source):
        experiment = prepare(
            document_from(source, settings), plugins_from(plugin), shapes_only=True
        )
        weights = [own.weight for own in experiment.config.ensemble] or [1]
        pairs = zip(experiment.variants, weights, strict=True)
        variants = [(own.head, own.plan.input_shape, weight) for own, weight in pairs]
        report = stack_summary(variants, experiment.size, experiment.batch_rows)
        features = experiment.data.features
    elif settings:
        raise InputError("--set changes a config, and not a trained model. Leave it out.")
    else:
        model = nntrain.load(source, plugins_from(plugin), engine="numpy")
        rows = scoring_rows(model.members[0].network.root)
        report, features = model.summary(rows), model.features
    report["encoders"] = features.summary()
    if json:
        show_json(report)
    else:
        show(*describe_stack(report))


def layers(
    name: Annotated[str | None, typer.Argument(help="A layer to describe in full.")] = None,
    plugin: Plugin = None,
) -> None:
    """List the layers, or show one's formula and options."""
    from nntrain.cli.catalogue import describe_layer, describe_layers
    from nntrain.cli.terminal import show
    from nntrain.layers import Layer

    if name is None:
        show(describe_layers(list(Layer.known(plugins_from(plugin)).values())))
    else:
        show(*describe_layer(Layer.named(name, plugins_from(plugin))))


def schema(
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print the reference instead.")
    ] = False,
    plugin: Plugin = None,
) -> None:
    """Print the config's JSON Schema, for editors."""
    from nntrain.cli.terminal import show_json
    from nntrain.config import reference

    if markdown:
        print(reference.markdown(), end="")
    else:
        show_json(reference.json_schema(plugins_from(plugin)), indent=2)


def profile(
    source: Annotated[Path, typer.Argument(metavar="CONFIG")],
    settings: Settings = None,
    threads: Threads = None,
    engine: Engine = "fast",
    plugin: Plugin = None,
    json: Json = False,
) -> None:
    """Time each layer's forward and backward pass in a step."""
    from nntrain.cli.terminal import show, show_json
    from nntrain.cli.views import describe_profile
    from nntrain.core.machine import thread_count
    from nntrain.training.preparation import prepare
    from nntrain.training.profiling import profile_step

    experiment = prepare(
        document_from(source, settings), plugins_from(plugin), engine=engine, shapes_only=True
    )
    timings = profile_step(experiment, thread_count(threads))
    if json:
        show_json(
            {"batch_size": experiment.batch_rows, "parts": [asdict(part) for part in timings]}
        )
    else:
        show(*describe_profile(timings, experiment.batch_rows))
