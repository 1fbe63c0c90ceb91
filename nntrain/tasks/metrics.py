"""Metrics of predictions. A metric that the data leaves undefined is None."""

from typing import NamedTuple

import numpy as np

from nntrain.core.types import Array

Metrics = dict[str, float | None]

HIGHER_IS_BETTER = frozenset(
    {"accuracy", "balanced_accuracy", "macro_f1", "micro_f1", "roc_auc", "average_precision", "r2"}
)


def class_metrics(truth: Array, predicted: Array, losses: Array, classes: int) -> Metrics:
    """A `truth` one past the last class stands for any class that the model does not know."""
    support, _, recall, f1 = per_class(truth, predicted, classes + 1)
    return {
        "rows": len(truth),
        "accuracy": float(np.mean(truth == predicted)),
        "log_loss": float(losses.mean()),
        "macro_f1": float(f1[~np.isnan(f1)].mean()),
        "balanced_accuracy": float(recall[support > 0].mean()),
    }


def ranking_metrics(is_positive: Array, probabilities: Array) -> Metrics:
    metrics: Metrics = {"roc_auc": None, "average_precision": None}
    _, hits, alarms = threshold_counts(is_positive, probabilities)
    gained = np.diff(hits, prepend=0)
    if hits[-1] and alarms[-1]:
        area = np.sum(np.diff(alarms, prepend=0) * (hits - gained / 2))
        metrics["roc_auc"] = float(area / hits[-1] / alarms[-1])
    if hits[-1]:
        metrics["average_precision"] = float(np.sum(gained * hits / (hits + alarms)) / hits[-1])
    return metrics


class LabelScores(NamedTuple):
    """Each has a value for each label, with NaN where it is undefined."""

    rows: Array
    flagged: Array
    hits: Array
    f1: Array
    average_precision: Array


def label_scores(truth: Array, predicted: Array, probabilities: Array) -> LabelScores:
    """All are (rows, labels), and a NaN in `truth` is left out."""
    has, given = truth == 1, truth == truth
    flagged = given & (predicted == 1)
    rows, flags, hits = (own.sum(axis=0) for own in (has, flagged, has & flagged))
    precisions = np.full(len(rows), np.nan)
    for k in np.flatnonzero(rows):
        found = ranking_metrics(has[given[:, k], k], probabilities[given[:, k], k])
        precisions[k] = found["average_precision"]
    with np.errstate(invalid="ignore"):
        return LabelScores(rows, flags, hits, 2 * hits / (rows + flags), precisions)


def number_metrics(truth: Array, predicted: Array, pooled: bool = False) -> Metrics:
    """Both are (rows, outputs), and a NaN in `truth` is left out.

    With several outputs, r2 is the mean of each one's. If they are `pooled`, as steps and pixels
    are, it is the share of their summed variance that is explained.
    """
    given = truth == truth
    error = np.where(given, predicted - truth, 0)
    means = np.sum(truth, axis=0, dtype=float, where=given) / np.maximum(given.sum(axis=0), 1)
    squares, spreads = np.sum(error**2, axis=0), np.sum((truth - means) ** 2, axis=0, where=given)
    varies = np.fmax.reduce(truth) > np.fmin.reduce(truth)
    squares, spreads, varies = (own[given.any(axis=0)] for own in (squares, spreads, varies))
    if pooled:
        squares, spreads, varies = squares.sum(), spreads.sum(), varies.any()
    return {
        "rows": len(truth),
        "rmse": float(np.sqrt(squares.sum() / given.sum())),
        "mae": float(np.abs(error).sum() / given.sum()),
        "r2": float(np.mean(1 - squares / spreads)) if varies.all() else None,
    }


def log_losses(truth: Array, probabilities: Array) -> Array:
    known = truth < probabilities.shape[1]
    given = np.where(known, probabilities[np.arange(len(truth)), np.where(known, truth, 0)], 0)
    return np.asarray(0.0 - np.log(np.maximum(given, 1e-15)))


def per_class(truth: Array, predicted: Array, classes: int) -> tuple[Array, Array, Array, Array]:
    """Each class's rows, precision, recall and F1, with NaN where one is undefined."""
    support = np.bincount(truth, minlength=classes)
    claimed = np.bincount(predicted, minlength=classes)
    right = np.bincount(truth[truth == predicted], minlength=classes)
    with np.errstate(invalid="ignore"):
        return support, right / claimed, right / support, 2 * right / (support + claimed)


def confusion_matrix(truth: Array, predicted: Array, classes: int) -> Array:
    """Rows are true classes, and columns are predicted ones."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def threshold_counts(is_positive: Array, scores: Array) -> tuple[Array, Array, Array]:
    """The distinct scores, highest first, with the true and false positives at or above each."""
    order = np.argsort(-scores)
    ranked = scores[order]
    ends = np.append(np.flatnonzero(ranked[1:] != ranked[:-1]), len(ranked) - 1)
    hits = np.cumsum(is_positive[order])[ends]
    return ranked[ends], hits, ends + 1 - hits
