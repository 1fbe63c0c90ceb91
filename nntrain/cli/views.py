"""How experiments and results look."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType
from rich.text import Text

from nntrain.cli.terminal import table, text
from nntrain.core.wording import (
    counted,
    listed,
    spell_bytes,
    spell_duration,
    spell_number,
    spell_shape,
)
from nntrain.data.inputs import COLUMNS, Column
from nntrain.data.options import Source
from nntrain.tasks import Language
from nntrain.training import Outcome
from nntrain.training.experiment import Experiment

if TYPE_CHECKING:
    from nntrain.training.profiling import Timing

_KINDS_LISTED = 24
_SAMPLE_TOKENS = 240


def describe_data(experiment: Experiment) -> Iterator[RenderableType]:
    data, options, folds = experiment.data, experiment.config.data, experiment.folds
    if experiment.size > 1:
        split = f"{experiment.size} {options.split} folds"
    elif isinstance(options.validation, Source):
        split = f"{len(data.validation):,} more validate"
    else:
        held = len(folds[0].validation)
        split = f"{len(folds[0].train):,} train, {held:,} validate" if held else "none validate"
    noun = data.schema.sample_name
    yield text(f"{options.train}: {counted(len(data.train), noun)} ({split})", "bold")
    yield text(experiment.task.describe())
    if data.schema.all_columns:
        yield table(["kind", "columns"], _kinds(data.schema.all_columns), left=2)
    else:
        kind = "Sequences" if data.schema.holds_sequences else f"{noun.capitalize()}s"
        yield text(f"{kind} of {spell_shape(data.schema.shape)}")
    yield from _encoders(data.features.summary())


def _encoders(encoders: Sequence[dict[str, Any]]) -> Iterator[RenderableType]:
    for own in encoders:
        inputs = listed(own["columns"]) or "each image"
        size = counted(own["parameters"], "frozen parameter")
        yield text(f"{own['name']} encodes {inputs}, with {size} that all members share.")


def _kinds(columns: Sequence[Column]) -> Iterator[tuple[str, str]]:
    groups: dict[tuple[str, str], list[str]] = {}
    for column in columns:
        groups.setdefault((column.kind, column.note), []).append(column.name)
    order = [*COLUMNS, *(kind for kind, _ in groups)].index
    for (kind, remark), names in sorted(groups.items(), key=lambda item: order(item[0][0])):
        if len(names) > _KINDS_LISTED and not remark:
            names = [*names[:3], f"... {names[-1]} ({len(names):,} in all)"]
        yield f"{kind} ({remark})" if remark else kind, ", ".join(names)


def describe_outcome(outcome: Outcome) -> Iterator[RenderableType]:
    duration, best = spell_duration(outcome.seconds), outcome.best_epochs
    if outcome.trials > 1:
        yield text(f"Trained {counted(outcome.trials, 'trial')} in {duration}.")
    elif len(best) > len(outcome.model.members) // len(outcome.model.variants):
        yield text(f"Trained {counted(len(best), 'member')} in {duration}.")
    else:
        kept = f"{'epochs' if len(best) > 1 else 'epoch'} {', '.join(map(str, best))}"
        epochs = counted(outcome.summary()["epochs"], "epoch")
        yield text(f"Trained {epochs} in {duration}, and kept {kept}.")
    yield from describe_model(outcome)


def describe_model(outcome: Outcome) -> Iterator[RenderableType]:
    variants = outcome.model.variants
    several = len(outcome.model.members) > len(variants)
    if len(variants) > 1:
        weights = ", ".join(
            f"{own.weight / sum(m.weight for m in variants):.0%}" for own in variants
        )
        yield text(f"The model averages {len(variants)} variants, with weights of {weights}.")
    if outcome.validation is not None:
        scores = (
            f"{name} {spell_number(outcome.validation[name])}"
            for name in outcome.model.task.summary_metrics
            if name in outcome.validation
        )
        yield Text.assemble(
            "Cross-validation: " if several else "Validation: ", ("  ".join(scores), "bold")
        )
    if outcome.model.decision.threshold is not None:
        yield text(f"Decision threshold: {spell_number(outcome.model.decision.threshold)}")
    yield from (text(warning, "yellow") for warning in outcome.warnings)
    command = "eval"
    if isinstance(outcome.model.task, Language):
        sample = outcome.model.generate(length=_SAMPLE_TOKENS, seed=0).strip("\n").expandtabs(4)
        yield from (text(f"  {line}", "italic") for line in ["", *sample.split("\n")[:8], ""])
        command = "generate"
    yield text(f"Saved {outcome.run}. Next: nntrain {command} {outcome.run}", "green")


def describe_stack(summary: dict[str, Any]) -> Iterator[RenderableType]:
    def row(layer: dict[str, Any]) -> tuple[object, ...]:
        options = " ".join(
            f"{key}={value}".replace(" ", "") for key, value in layer["options"].items()
        )
        name = text("  " * layer["name"].count(".") + layer["type"]).append_text(
            text(f" {options}", "dim")
        )
        sizes = f"{layer['parameters']:,}", spell_bytes(layer["memory"])
        return layer["name"], name, spell_shape(layer["output"]), *sizes

    rows = [("", "input", spell_shape(summary["input"]), "", ""), *map(row, summary["layers"])]
    yield table(["#", "layer", "output", "parameters", "memory"], rows, left=2)
    members = f" in each of {summary['members']} members" if summary["members"] > 1 else ""
    yield text(
        f"\n{counted(summary['parameters'], 'parameter')}{members}; loss: {summary['loss']}."
    )
    if len(variants := summary["variants"]) > 1:
        yield text(f"That is the first of the {len(variants)} variants that are averaged:\n")
        weights = ("" if own["weight"] is None else f"{own['weight']:.0%}" for own in variants)
        pairs = zip(variants, weights, strict=True)
        lines = ((own["stack"], f"{own['parameters']:,}", weight) for own, weight in pairs)
        yield table(["stack", "parameters", "weight"], lines)
    yield from _encoders(summary["encoders"])
    yield text(
        f"Memory counts weights, gradients and batches of {summary['batch_size']} rows.", "dim"
    )


def describe_profile(timings: Sequence[Timing], rows: int) -> Iterator[RenderableType]:
    def row(part: Timing) -> tuple[object, ...]:
        times = (
            f"{1e3 * seconds:.3f}" if seconds else "" for seconds in (part.forward, part.backward)
        )
        bar = text("█" * round(12 * part.share), "cyan")
        what = "  " * part.name.count(".") + part.what
        runs = "fast" if part.fast else text("NumPy", "yellow")
        return part.name, what, runs, bar, f"{part.share:.0%}", *times

    headers = ["#", "part", "runs", "", "share", "forward ms", "backward ms"]
    yield table(headers, map(row, timings), left=4)
    step = sum(part.forward + part.backward for part in timings if "." not in part.name)
    yield text(
        f"\nA step of {counted(rows, 'row')} takes {1e3 * step:.3f} ms: {rows / step:,.0f} rows/s."
    )
    if not any(part.fast for part in timings):
        yield text(f"Everything runs in NumPy: {timings[0].why_slow}.", "yellow")
        return
    for what, why in dict.fromkeys((part.what, part.why_slow) for part in timings if not part.fast):
        yield text(f"{what} runs in NumPy: {why}.", "yellow")
