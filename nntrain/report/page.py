"""Gathering what the page shows. The template escapes all of it."""

from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from nntrain.config.yaml_text import parse_yaml
from nntrain.core.errors import InputError
from nntrain.core.files import shown
from nntrain.core.notices import notices
from nntrain.core.wording import counted, spell_number, spell_shape
from nntrain.evaluation import evaluate
from nntrain.evaluation.evaluation import FITTED_HERE
from nntrain.evaluation.importance import column_importance
from nntrain.model import load
from nntrain.report import Scoring, plots
from nntrain.report.attention import attention_maps
from nntrain.report.effects import effect_plots
from nntrain.report.mistakes import worst_mistakes
from nntrain.runs.folder import Run
from nntrain.runs.study import Study
from nntrain.tasks import TASKS, Language

_RANKED_COLUMNS = 200
_TRIALS_LISTED = 15
_TEMPERATURES = 0.5, 0.8, 1.0


def render(sources: Sequence[Path], scoring: Scoring) -> str:
    studies = [study for study in map(Study, sources) if study.database.is_file()]
    paths = [path for path in sources if Study(path) not in studies]
    paths += [study.best_run.folder for study in studies if study.best_run.model.is_file()]
    runs = [_run(path, scoring) for path in paths]
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"number": spell_number, "shape": spell_shape}
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    return environment.from_string(template).render(
        title=", ".join(map(shown, sources)),
        runs=runs,
        metrics=list(dict.fromkeys(name for run in runs for name in run.get("metrics", ()))),
        compared=_compared(runs) if len(runs) > 1 else [],
        differences=_differences(runs) if len(runs) > 1 else {},
        studies=[_study(study) for study in studies],
    )


def _run(path: Path, scoring: Scoring) -> dict[str, Any]:
    model = load(path, scoring.plugins, engine=scoring.engine)
    try:
        model = model.with_threshold(scoring.threshold)
    except InputError as error:
        raise InputError(f"{shown(path)}: {error}") from error
    run = Run.at(path)
    history = run.read_history() if path in (run.folder, run.model) else []
    section: dict[str, Any] = {
        "name": shown(path),
        "history": history,
        "stack": model.summary(1),
        "config": run.config.read_text("utf-8", "replace")
        if history and run.config.is_file()
        else "",
        "plots": [],
    }
    for title, keys in (
        ("Loss", ["train_loss", "validation_loss"]),
        ("Validation score", [f"validation_{name}" for name in model.task.curve_metrics]),
    ):
        if series := {
            key.replace("_", " "): (history, key) for key in keys if history and key in history[0]
        }:
            section["plots"].append(plots.curves(title, series))
    if isinstance(model.task, Language):
        section["samples"] = {t: model.generate(temperature=t, seed=0) for t in _TEMPERATURES}
    try:
        evaluation = evaluate(model, path, scoring.data, scoring.plugins, scoring.reading)
    except InputError as error:
        if scoring.data is not None:
            raise
        notices.warning(f"The report has no scores for {shown(path)}. {error}")
        return section | {"unscored": str(error)}
    parts = model.task.parts_of(evaluation.results, model.decision)
    section["targets"] = [
        {"name": task.name, "plots": [plots.RESULT_PLOTS[name](results) for name in task.plots]}
        for task, results, _ in parts
    ]
    if len(parts) == 1:
        section["plots"] += section.pop("targets")[0]["plots"]
    ranking = []
    if model.has_columns and model.schema.shape[0] <= _RANKED_COLUMNS:
        ranking = column_importance(evaluation)
        unit = f"{model.task.error_metric.replace('_', ' ')} added by shuffling"
        section["plots"].append(plots.bars("Column importance", unit, ranking))
    return section | {
        "subject": evaluation.subject,
        "scored": counted(len(evaluation.truth), model.task.answer_name),
        "baseline_answer": model.task.describe_baseline(model.baseline),
        "decision": " ".join(model.task.describe_decision(model.decision)),
        "thresholds": evaluation.thresholds(),
        "coverage": evaluation.coverage(),
        "coverage_note": FITTED_HERE if evaluation.is_held_out else "",
        "effects": effect_plots(evaluation, [entry.column for entry in ranking]),
        "attention": attention_maps(model, evaluation.x),
        "metrics": {name: value for name, value in evaluation.metrics.items() if name != "rows"},
        "baseline": evaluation.baseline,
        "mistakes": worst_mistakes(evaluation, [entry.column for entry in ranking]),
    }


def _compared(runs: list[dict[str, Any]]) -> list[dict[str, str]]:
    figures = []
    metrics = (n for task in TASKS.values() for n in (task.error_metric, task.curve_metrics[0]))
    for key in ("train_loss", *(f"validation_{name}" for name in dict.fromkeys(metrics))):
        having = (run for run in runs if run["history"] and key in run["history"][0])
        if series := {run["name"][-24:]: (run["history"], key) for run in having}:
            figures.append(plots.curves(key.replace("_", " ").capitalize(), series))
    return figures


def _differences(runs: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Each setting that is not the same in all the runs' configs, with its value in each."""
    configs = [
        dict(_settings(parse_yaml(run["config"] or "{}", run["name"]).values)) for run in runs
    ]
    keys = dict.fromkeys(key for config in configs for key in config)
    values = {key: [config.get(key, "") for config in configs] for key in keys}
    return {key: own for key, own in values.items() if own.count(own[0]) < len(own)}


def _settings(values: Any, *key: str) -> Iterator[tuple[str, Any]]:
    if isinstance(values, Mapping) or (isinstance(values, list) and key[0] == "model"):
        for step, own in values.items() if isinstance(values, Mapping) else enumerate(values):
            yield from _settings(own, *key, str(step))
    else:
        yield ".".join(key), values


def _study(study: Study) -> dict[str, Any]:
    board = study.board()
    figures = []
    if board.ranked():
        figures.append(plots.study_progress(board.trials, board.metric, board.lower_wins))
    if importance := study.setting_importance():
        figures.append(plots.bars("Which settings mattered", "share of importance", importance))
    return {
        "name": shown(study.folder),
        "board": board,
        "best": board.ranked()[:_TRIALS_LISTED],
        "plots": figures,
    }
