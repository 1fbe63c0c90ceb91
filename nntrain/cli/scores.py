"""How evaluations and gradient checks look."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from rich.console import RenderableType
from rich.table import Table

from nntrain.cli.terminal import results, table, text
from nntrain.core.wording import counted, spell_number
from nntrain.evaluation import Evaluation
from nntrain.evaluation.importance import Importance
from nntrain.gradcheck import Check
from nntrain.tasks import Results
from nntrain.tasks.metrics import confusion_matrix, per_class

_CLASSES_LISTED = 40
_CONFUSIONS_LISTED = 12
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
            (name, text(spell_number(value), "bold"), spell_number(evaluation.baseline[name]))
            for name, value in evaluation.metrics.items()
            if name != "rows"
        ),
    )
    for line in task.describe_rare_classes(evaluation.results):
        yield text(f"\n{line}", "yellow")
    for name in task.tables:
        yield ""
        yield from _TABLES[name](evaluation.results)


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


_TABLES = {"classes": _class_table, "confusion": _confusion}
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
