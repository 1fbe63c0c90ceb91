"""What is fitted after training, on rows that the member who scored them never trained on."""

import math
from dataclasses import replace

import numpy as np

from nntrain.core.types import Array
from nntrain.experiment import Experiment
from nntrain.model import Model
from nntrain.tasks.metrics import Metrics, softmax, threshold_counts

_PRIOR_ROWS = 4.0
"""The pull towards a temperature of 1, without which a few easy rows would drive it to 0."""


def calibrated(experiment: Experiment, model: Model) -> tuple[Model, Metrics | None]:
    """The finished model, and its validation metrics."""
    options, data, target = experiment.config.training, experiment.data, model.schema.target

    def deciding(**changes: object) -> Model:
        return replace(model, decision=model.decision.model_copy(update=changes))

    if options.calibrate and target.classes is None:
        rows = np.concatenate([experiment.folds[member.fold].train for member in model.members])
        y = data.train.y[rows]
        model = deciding(limits=(tuple(y.min(axis=0).tolist()), tuple(y.max(axis=0).tolist())))
    rows, scores = model.held_out_scores(data.validation.x, experiment.folds)
    if not len(rows):
        return model, None
    truth = data.validation.y[rows]
    weights = (
        np.ones(len(rows)) if data.validation.weights is None else data.validation.weights[rows]
    )
    if options.calibrate and target.classes is not None:
        temperature = fit_temperature(scores, truth, weights / weights.mean())
        # These rows cannot vouch for an error rate far below one in their number.
        model = deciding(temperature=temperature, doubt=0.1 / len(rows))
    estimates = model.finish(scores)
    if isinstance(options.threshold, str) and target.positive is not None:
        chances = estimates[:, target.positive]
        model = deciding(
            threshold=best_threshold(truth == target.positive, chances, options.threshold)
        )
    return model, model.metrics(truth, estimates)


def fit_temperature(scores: Array, truth: Array, weights: Array) -> float:
    """Log loss is convex in 1 / temperature, so bisect on its slope."""
    true_scores = scores[np.arange(len(truth)), truth]
    low, high = -2.0, 2.0
    for _ in range(14):
        middle = (low + high) / 2
        expected = np.vecdot(softmax(scores * math.exp(middle)), scores)
        slope = math.exp(middle) * np.sum(weights * (expected - true_scores)) + _PRIOR_ROWS * middle
        low, high = (low, middle) if slope > 0 else (middle, high)
    return math.exp(-(low + high) / 2)


def best_threshold(is_positive: Array, chances: Array, metric: str) -> float:
    levels, hits, alarms = threshold_counts(is_positive, chances)
    positives, negatives = hits[-1], alarms[-1]
    if not positives or not negatives:
        return 0.5
    rejections, errors = negatives - alarms, alarms + positives - hits
    f1 = 2 * hits / (2 * hits + errors)
    score = {
        "f1": f1,
        "macro_f1": f1 + 2 * rejections / (2 * rejections + errors),
        "accuracy": hits + rejections,
        "balanced_accuracy": hits / positives + rejections / negatives,
    }[metric]
    best = int(score.argmax())
    return float((levels[best] + np.append(levels, 0)[best + 1]) / 2)
