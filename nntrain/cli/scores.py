"""How evaluations and gradient checks look."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from rich.console import RenderableType
from rich.table import Table

from nntrain.cli.terminal import results, table, text
from nntrain.core.wording import counted, quoted, spell_number
from nntrain.evaluation import Evaluation
from nntrain.evaluation.importance import Importance
from nntrain.gradcheck import Check
from nntrain.tasks.metrics import per_class

_CLASSES_LISTED = 40
_CONFUSIONS_LISTED = 12
_STATUS_STYLES = {"pass": "green", "fail": "bold red", "inconclusive": "yellow"}


def describe_evaluation(evaluation: Evaluation, run: str) -> Iterator[RenderableType]:
    model, target = evaluation.model, evaluation.model.schema.target
    yield text(f"{run} on {evaluation.subject} ({counted(len(evaluation.truth), 'row')})", "bold")
    trivial = "the mean"
    if target.classes is not None:
        trivial = quoted(target.classes[int(np.argmax(model.baseline))], 20)
        if target.positive is not None:
            threshold = model.decision.threshold
            since = (
                ""
                if threshold is None
                else f", predicted from probability {spell_number(threshold)}"
            )
            yield text(f"The positive class is {quoted(target.classes[target.positive])}{since}.")
    yield ""
    yield table(
        ["metric", "model", f"baseline: always {trivial}"],
        (
            (name, text(spell_number(value), "bold"), spell_number(evaluation.baseline[name]))
            for name, value in evaluation.metrics.items()
            if name != "rows"
        ),
    )
    if target.classes is not None:
        yield from ("", *_class_table(evaluation), "")
        yield from _confusion(evaluation)


def _class_table(evaluation: Evaluation) -> Iterator[RenderableType]:
    names = evaluation.class_names()
    support, *scores = per_class(evaluation.truth, evaluation.predicted, len(names))
    shown = np.arange(len(names))
    if len(names) > _CLASSES_LISTED:
        shown = np.argsort(scores[-1], kind="stable")[:_CLASSES_LISTED]
        yield text(f"The {len(shown)} weakest of {len(names):,} classes")
    rows = (
        (names[k], f"{support[k]:,}", *(spell_number(score[k]) for score in scores)) for k in shown
    )
    yield table(["class", "rows", "precision", "recall", "f1"], rows)


def _confusion(evaluation: Evaluation) -> Iterator[RenderableType]:
    names = evaluation.class_names()
    digits = len(str(max(np.bincount(evaluation.truth).max(), len(names))))
    label = min(max(map(len, names)), 16)
    if label + digits + 2 + len(names) * (digits + 1) > results.width:
        wrong = evaluation.truth != evaluation.predicted
        pairs = Counter(zip(evaluation.truth[wrong], evaluation.predicted[wrong], strict=True))
        yield text("The commonest confusions (the whole matrix is in --json)")
        rows = (
            (names[a], names[b], f"{n:,}") for (a, b), n in pairs.most_common(_CONFUSIONS_LISTED)
        )
        yield table(["true", "predicted", "rows"], rows, left=2)
        return
    by_name = label + sum(max(len(name), digits) + 2 for name in names) <= results.width
    headers = names if by_name else [str(k) for k in range(1, len(names) + 1)]
    roomy = by_name or label + (len(names) + 1) * (digits + 2) <= results.width
    grid = Table.grid(padding=(0, 1 + roomy))
    grid.add_column(no_wrap=True, max_width=label + (0 if by_name else digits + 1))
    for _ in names:
        grid.add_column(justify="right", min_width=digits)
    grid.add_row("", *(text(header, "bold") for header in headers))
    for k, counts in enumerate(evaluation.confusion().tolist()):
        cells = (
            text(count or "·", "green" if j == k else "red" if count else "dim")
            for j, count in enumerate(counts)
        )
        grid.add_row(text(names[k] if by_name else f"{k + 1} {names[k]}", "bold"), *cells)
    yield text("Confusion: true classes down, predicted across")
    yield grid


def describe_importance(ranking: Sequence[Importance], classes: bool) -> RenderableType:
    top = max(ranking[0].increase, 1e-30)
    rows = (
        (name, text("█" * round(24 * max(rise, 0) / top), "cyan"), spell_number(rise))
        for name, rise in ranking
    )
    return table(["column", "", f"{'log_loss' if classes else 'rmse'} added by shuffling"], rows, 2)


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
        yield text(f"{check.name}: {check.detail}", _STATUS_STYLES[check.status])
    passed = f"{len(checks) - len(unproven)} of {len(checks)} checks passed."
    yield text(passed, "bold red" if unproven else "bold green")
