"""Fitting a trained model's decision rule, on rows that each member held out."""

from dataclasses import replace

import numpy as np

from nntrain.model import Model
from nntrain.tasks.metrics import Metrics
from nntrain.training.experiment import Experiment


def calibrated(experiment: Experiment, model: Model) -> tuple[Model, Metrics | None]:
    """Return the finished model, and its validation metrics."""
    options, data = experiment.config.training, experiment.data
    task, decision = model.task, model.decision
    if options.calibrate:
        rows = np.concatenate([experiment.folds[member.fold].train for member in model.members])
        decision = task.calibrate_on_training(decision, data.train.y[rows])
    rows, scores = model.held_out_scores(data.validation.x, experiment.folds)
    if not len(rows):
        return replace(model, decision=decision), None
    truth, weights = data.validation.y[rows], data.validation.weights_of(rows)
    if options.calibrate:
        decision = task.calibrate_on_validation(decision, scores, truth, weights)
    estimates = task.estimates(scores, decision)
    if isinstance(options.threshold, str):
        decision = task.tune_threshold(decision, estimates, truth, options.threshold)
    return replace(model, decision=decision), task.metrics(truth, estimates, decision)
