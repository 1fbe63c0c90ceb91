"""The report's plots, each as an SVG data URI: inside an <img>, nothing in it can run."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from nntrain.core.types import Array
from nntrain.runs.folder import EpochRecord
from nntrain.runs.study import TrialRecord
from nntrain.tasks import Results
from nntrain.tasks.metrics import threshold_counts

_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "legend.frameon": False,
}
_CURVES = 10
_CLASSES = 30
_POINTS = 1500
_GUIDE: dict[str, Any] = {"color": "0.7", "linestyle": ":", "linewidth": 1}


def _plot[**Arguments](
    draw: Callable[Concatenate[Axes, Arguments], None],
) -> Callable[Arguments, dict[str, str]]:
    @wraps(draw)
    def render(*arguments: Arguments.args, **options: Arguments.kwargs) -> dict[str, str]:
        # The browser draws the text, so glyphs that matplotlib's own font lacks do not matter.
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
            figure = Figure((4.4, 3.4), layout="constrained")
            draw(axes := figure.subplots(), *arguments, **options)
            figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
        return {"title": axes.get_title("left"), "uri": data_uri("svg+xml", svg.getvalue())}

    return render


def data_uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _label(name: str) -> str:
    printable = "".join(char if char.isprintable() else "?" for char in name)
    return printable if len(printable) <= 24 else f"{printable[:23]}…"


@_plot
def curves(axes: Axes, title: str, series: Mapping[str, tuple[Sequence[EpochRecord], str]]) -> None:
    """`series` gives, for each label, a history and its key. Each member has a line: they stop at
    different epochs, so their mean would jump whenever one did.
    """
    lines = []
    for index, (history, key) in enumerate(series.values()):
        members: dict[Any, list[float]] = {}
        for record in sorted(history, key=lambda record: record["epoch"]):
            members.setdefault(record.get("member"), []).append(record[key])
        style: dict[str, Any] = {"color": f"C{index}", "linewidth": 1.5 / len(members) ** 0.5}
        for values in members.values():
            epochs = np.arange(1, len(values) + 1)
            (line,) = axes.plot(epochs, values, marker="." if len(values) < 20 else "", **style)
        lines.append(line)
    axes.legend(lines, map(_label, series))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(title=title, xlabel="epoch")


@_plot
def confusion(axes: Axes, results: Results) -> None:
    names, truth, predicted = results.names, results.truth, results.predicted
    errors = np.bincount(truth[truth != predicted], minlength=len(names))
    shown = np.sort(np.argsort(-errors, kind="stable")[:_CLASSES])
    counts = np.array(
        [np.bincount(predicted[truth == k], minlength=len(names))[shown] for k in shown]
    )
    shares = counts / np.maximum(np.bincount(truth, minlength=len(names))[shown, None], 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    size = 9 if len(shown) <= 12 else 5
    for i, j in np.argwhere(counts).tolist():
        color = "white" if shares[i, j] > 0.5 else "black"
        axes.text(j, i, counts[i, j], ha="center", va="center", color=color, fontsize=size)
    labels = [_label(names[k]) for k in shown]
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if sum(map(len, labels)) > 40 else {}
    axes.set_xticks(range(len(shown)), labels, fontsize=size, **slant)
    axes.set_yticks(range(len(shown)), labels, fontsize=size)
    title = "Confusion" if len(shown) == len(names) else f"Confusion of the {len(shown)} hardest"
    axes.set(title=title, xlabel="predicted", ylabel="true")


def _one_against_rest(results: Results) -> Iterator[tuple[str, Array, Array]]:
    """The true and false positives of the positive class, or else of the commonest classes."""
    truth, positive, classes = results.truth, results.positive, results.estimates.shape[1]
    commonest = np.argsort(-np.bincount(truth, minlength=classes)[:classes], kind="stable")
    for k in sorted(commonest[:_CURVES]) if positive is None else [positive]:
        _, hits, alarms = threshold_counts(truth == k, results.estimates[:, k])
        if hits[-1] and alarms[-1]:
            some = np.unique(np.linspace(0, len(hits) - 1, _POINTS).astype(int))
            yield _label(results.names[k]), hits[some], alarms[some]


@_plot
def roc(axes: Axes, results: Results) -> None:
    lines = {
        name: axes.plot(np.append(0, alarms / alarms[-1]), np.append(0, hits / hits[-1]))[0]
        for name, hits, alarms in _one_against_rest(results)
    }
    axes.plot([0, 1], [0, 1], **_GUIDE)
    axes.legend(lines.values(), lines, loc="lower right", fontsize=7)
    axes.set(title="ROC", xlabel="false positive rate", ylabel="true positive rate")


@_plot
def precision_recall(axes: Axes, results: Results) -> None:
    lines = {
        name: axes.step(
            np.append(0, hits / hits[-1]), (hits / (hits + alarms))[np.r_[0, : len(hits)]]
        )[0]
        for name, hits, alarms in _one_against_rest(results)
    }
    axes.legend(lines.values(), lines, loc="lower left", fontsize=7)
    axes.set(title="Precision and recall", xlabel="recall", ylabel="precision", ylim=(0, 1.03))


@_plot
def calibration(axes: Axes, results: Results) -> None:
    claimed, probability, positive = results.predicted, results.confidence, results.positive
    if positive is not None:
        claimed, probability = np.full(len(claimed), positive), results.estimates[:, positive]
    groups = np.array_split(np.argsort(probability), min(10, -(-len(probability) // 15)))
    right = claimed == results.truth
    axes.plot([0, 1], [0, 1], **_GUIDE)
    axes.plot(
        [probability[rows].mean() for rows in groups], [right[rows].mean() for rows in groups], "o-"
    )
    which = "predicted" if positive is None else "positive"
    axes.set(
        title="Calibration", xlabel=f"probability of the {which} class", ylabel="observed share"
    )


@_plot
def predicted_against_actual(axes: Axes, results: Results) -> None:
    actual, predicted = _some_points(results)
    ends = [actual.min(), actual.max()]
    _scatter(axes, actual, predicted, guide=(ends, ends))
    axes.set(title="Predicted against actual", xlabel="actual", ylabel="predicted")


@_plot
def residuals(axes: Axes, results: Results) -> None:
    actual, predicted = _some_points(results)
    ends = [predicted.min(), predicted.max()]
    _scatter(axes, predicted, actual - predicted, guide=(ends, [0, 0]))
    axes.set(title="Residuals", xlabel="predicted", ylabel="actual − predicted")


def _some_points(results: Results) -> tuple[Array, Array]:
    some = np.random.default_rng(0).permutation(results.truth.size)[:_POINTS]
    return results.truth.ravel()[some], results.predicted.ravel()[some]


def _scatter(axes: Axes, x: Array, y: Array, guide: tuple[list[float], list[float]]) -> None:
    axes.plot(x, y, ".", alpha=0.4, markersize=4)
    axes.plot(*guide, ":k", linewidth=1)
    axes.xaxis.set_major_locator(MaxNLocator(5))


RESULT_PLOTS: dict[str, Callable[[Results], dict[str, str]]] = {
    "confusion": confusion,
    "roc": roc,
    "precision_recall": precision_recall,
    "calibration": calibration,
    "predicted_against_actual": predicted_against_actual,
    "residuals": residuals,
}
"""The plots that `Task.plots` may name."""


@_plot
def bars(axes: Axes, title: str, unit: str, values: Sequence[tuple[str, float]]) -> None:
    names, sizes = zip(*values[:15], strict=True)
    axes.barh(range(len(names)), sizes, tick_label=[_label(name) for name in names])
    axes.invert_yaxis()
    axes.set(title=title, xlabel=unit)


@_plot
def effect(
    axes: Axes,
    column: str,
    output: str,
    values: Array,
    effects: Array,
    spell: Callable[[Any], str | None],
    is_category: bool,
) -> None:
    if is_category:
        levels, counts = np.unique(values, return_counts=True)
        means = {own: effects[values == own].mean() for own in levels[np.argsort(-counts)[:12]]}
        order = sorted(means, key=means.__getitem__)
        axes.barh(
            range(len(order)),
            [means[own] for own in order],
            tick_label=[_label(spell(own) or "(empty)") for own in order],
        )
        axes.set(xlabel=f"mean effect on {_label(output)}")
    else:
        axes.plot(values, effects, ".", alpha=0.5, markersize=4)
        axes.axhline(0, **_GUIDE)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.xaxis.set_major_formatter(
            FuncFormatter(lambda value, _: spell(np.float64(value)) or "")
        )
        axes.set(ylabel=f"effect on {_label(output)}")
    axes.set_title(_label(column))


@_plot
def study_progress(
    axes: Axes, trials: Sequence[TrialRecord], metric: str, lower_wins: bool
) -> None:
    done = [trial for trial in trials if trial.state == "complete"]
    numbers, scores = [trial.number for trial in done], np.array([trial.score for trial in done])
    axes.plot(numbers, scores, "o", alpha=0.6, label="finished trial")
    best = (np.minimum if lower_wins else np.maximum).accumulate(scores)
    axes.step(numbers, best, where="post", label="best so far")
    axes.legend()
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.4g}"))
    axes.set(title="Progress", xlabel="trial", ylabel=f"validation {metric}")


@_plot
def attention(axes: Axes, title: str, weights: Array, tokens: Sequence[str] | None) -> None:
    axes.imshow(weights, cmap="Blues", vmin=0, interpolation="none")
    axes.set(title=title, xlabel="looks at", ylabel="step")
    if tokens is not None and len(tokens) == len(weights):
        labels = [_label(token.replace("\n", "↵")) for token in tokens]
        turned = 90 if max(map(len, labels)) > 1 else 0
        axes.set_xticks(range(len(labels)), labels, fontsize=6, rotation=turned)
        axes.set_yticks(range(len(labels)), labels, fontsize=6)
