"""How evaluations and gradient checks look."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from rich.console import RenderableType
from rich.table import Table

from nntrain.cli.terminal import results, table, text
from nntrain.core.wording import counted, spell_number
from nntrain.evaluation import Evaluation
from nntrain.evaluation.evaluation import FITTED_HERE
from nntrain.evaluation.importance import Importance
from nntrain.gradcheck import Check
from nntrain.tasks import Results
from nntrain.tasks.metrics import confusion_matrix, label_scores, per_class

_CLASSES_LISTED = 40
_CONFUSIONS_LISTED = 12
_HEADERS = {"level": "interval", "width": "mean width"}
_STATUS_STYLES = {"pass": "green", "fail": "bold red", "inconclusive": "yellow"}


def describe_evaluation(evaluation: Evaluation, run: str) -> Iterator[RenderableType]:
    model, task = evaluation.model, evaluation.model.task
    yield text(
        f"{run} on {evaluation.subject} ({counted(len(evaluation.truth), task.answer_name)})",
        "bold",
    )
    yield from map(text, task.describe_decision(model.decision))
    yield ""
    yield table(
        ["metric", "model", f"baseline: always {task.describe_baseline(model.baseline)}"],
        (
            (name, text(spell_number(value), "bold"), spell_number(evaluation.baseline.get(name)))
            for name, value in evaluation.metrics.items()
            if name != "rows"
        ),
    )
    for line in task.describe_rare_classes(evaluation.results):
        yield text(f"\n{line}", "yellow")
    parts = task.parts_of(evaluation.results, model.decision)
    for own, scored, _ in parts:
        if len(parts) > 1 and own.tables:
            yield text(f"\n{own.name}", "bold")
        for name in own.tables:
            yield ""
            yield from _TABLES[name](scored)
    named = ["target"] if len(parts) > 1 or len(model.intervals) > 1 else []
    for keys, rows in (
        (["threshold", "precision", "recall", "flagged"], evaluation.thresholds()),
        (["level", "coverage", "width"], evaluation.coverage()),
    ):
        if rows:
            yield ""
            yield table(
                [*named, *(_HEADERS.get(key, key) for key in keys)],
                (_cells(row, [*named, *keys]) for row in rows),
                len(named),
            )
    if evaluation.is_held_out and model.intervals:
        yield text(FITTED_HERE, "dim")


def _cells(row: dict[str, Any], keys: list[str]) -> list[RenderableType]:
    values = (row[key] for key in keys)
    spelled = (
        f"{own:,}" if isinstance(own, int) else own if isinstance(own, str) else spell_number(own)
        for own in values
    )
    return [text(own, "bold green" if row.get("in_use") else "") for own in spelled]


def _label_table(scored: Results) -> Iterator[RenderableType]:
    each = label_scores(scored.truth, scored.predicted, scored.estimates)
    shown = np.argsort(-each.rows, kind="stable")[:_CLASSES_LISTED]
    if len(scored.names) > _CLASSES_LISTED:
        yield text(f"The {len(shown)} commonest of {len(scored.names):,} labels")
    rows = (
        (
            scored.names[k],
            f"{each.rows[k]:,}",
            f"{each.flagged[k]:,}",
            spell_number(each.f1[k]),
            spell_number(each.average_precision[k]),
        )
        for k in shown.tolist()
    )
    yield table(["label", "rows", "flagged", "f1", "average precision"], rows)


def _class_table(scored: Results) -> Iterator[RenderableType]:
    names = scored.names
    support, *scores = per_class(scored.truth, scored.predicted, len(names))
    shown = np.arange(len(names))
    if len(names) > _CLASSES_LISTED:
        shown = np.argsort(scores[-1], kind="stable")[:_CLASSES_LISTED]
        yield text(f"The {len(shown)} weakest of {len(names):,} classes")
    rows = (
        (names[k], f"{support[k]:,}", *(spell_number(score[k]) for score in scores))
        for k in shown.tolist()
    )
    yield table(["class", "rows", "precision", "recall", "f1"], rows)


def _confusion(scored: Results) -> Iterator[RenderableType]:
    names = scored.names
    digits = len(str(max(np.bincount(scored.truth).max(), len(names))))
    label = min(max(map(len, names)), 16)
    if label + digits + 2 + len(names) * (digits + 1) > results.width:
        wrong = scored.truth != scored.predicted
        pairs = Counter(zip(scored.truth[wrong], scored.predicted[wrong], strict=True))
        yield text("The commonest confusions (the whole matrix is in --json)")
        rows = (
            (names[a], names[b], f"{n:,}") for (a, b), n in pairs.most_common(_CONFUSIONS_LISTED)
        )
        yield table(["true", "predicted", "rows"], rows, left=2)
        return
    by_name = label + sum(max(len(name), digits) + 2 for name in names) <= results.width
    headers = names if by_name else [str(k) for k in range(1, len(names) + 1)]
    roomy = by_name or label + (len(names) + 1) * (digits + 2) <= results.width
    grid = Table.grid(padding=(0, 2 if roomy else 1))
    grid.add_column(no_wrap=True, max_width=label + (0 if by_name else digits + 1))
    for _ in names:
        grid.add_column(justify="right", min_width=digits)
    grid.add_row("", *(text(header, "bold") for header in headers))
    matrix = confusion_matrix(scored.truth, scored.predicted, len(names))
    for k, counts in enumerate(matrix.tolist()):
        cells = (
            text(count or "·", "green" if j == k else "red" if count else "dim")
            for j, count in enumerate(counts)
        )
        grid.add_row(text(names[k] if by_name else f"{k + 1} {names[k]}", "bold"), *cells)
    yield text("Confusion: true classes down, predicted across")
    yield grid


_TABLES = {"classes": _class_table, "confusion": _confusion, "labels": _label_table}
"""The tables that `Task.tables` may name."""


def describe_importance(ranking: Sequence[Importance], metric: str) -> RenderableType:
    top = max(ranking[0].increase, 1e-30)
    rows = (
        (name, text("█" * round(24 * max(rise, 0) / top), "cyan"), spell_number(rise))
        for name, rise in ranking
    )
    return table(["column", "", f"{metric} added by shuffling"], rows, 2)


def describe_checks(checks: Sequence[Check]) -> Iterator[RenderableType]:
    rows = (
        (
            check.name,
            text(check.status, _STATUS_STYLES[check.status]),
            "-" if check.max_error is None else f"{check.max_error:.1e}",
        )
        for check in checks
    )
    yield table(["check", "status", "largest error"], rows, left=2)
    yield ""
    unproven = [check for check in checks if check.status != "pass"]
    for check in unproven:
        verdict, *details = check.detail.splitlines()
        yield text(f"{check.name}: {verdict}", _STATUS_STYLES[check.status])
        yield from (text(f"  {line}") for line in details)
    passed = f"{len(checks) - len(unproven)} of {len(checks)} checks passed."
    yield text(passed, "bold red" if unproven else "bold green")
