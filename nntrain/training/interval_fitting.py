"""Fitting prediction intervals to the errors on held-out rows."""

import numpy as np

from nntrain.core.types import Array
from nntrain.data.dataset import subsample
from nntrain.engine.threads import single_threaded_blas
from nntrain.model import Model
from nntrain.model.intervals import Intervals, scale_inputs
from nntrain.model.member import by_fold
from nntrain.runs.held_out import HeldOut
from nntrain.tasks import Results

_FEWEST_ROWS, _MOST_ROWS = 10, 20_000
_ROWS_IN_A_GROUP, _MOST_GROUPS, _QUANTILES = 400, 4, 1000
_FOLDS, _STEPS = 4, 10
_PENALTIES = np.array([30, 300, 3000, 1e9])
"""On the standardised hidden values' weights. The last leaves only the estimate."""
_ESTIMATE_PENALTY = 3.0
_MEASURED_ROWS = 2_000


def fit_intervals(
    model: Model, held_out: HeldOut, rows: Array, results: Results
) -> tuple[Intervals, ...]:
    """One for each of the task's numbers, or none if any has too few held-out rows."""
    if not (numbers := model.task.numbers()):
        return ()
    some = subsample(np.arange(len(rows)), max(_MOST_ROWS // len(numbers), 1000))
    hidden, fitted = model.hidden_values(held_out.data.x, rows[some]), []
    measured = subsample(np.arange(len(some)), _MEASURED_ROWS)
    spreads = np.full((len(some), model.task.width), np.nan)
    spreads[measured] = _spreads(model, held_out, rows[some[measured]])
    for number in numbers:
        estimates = results.estimates[some, number.estimate]
        errors = results.truth[some, number.truth] - estimates
        if (given := ~np.isnan(errors)).sum() < _FEWEST_ROWS:
            return ()
        with single_threaded_blas():
            spread = spreads[given, number.estimate]
            fitted.append(_fitted(estimates[given], errors[given], hidden[given], spread))
    return tuple(fitted)


def _fitted(estimates: Array, errors: Array, hidden: Array, spreads: Array) -> Intervals:
    count = len(errors)
    knots = np.unique(np.quantile(estimates, np.linspace(0, 1, np.clip(count // 100, 2, 10))))
    inputs = scale_inputs(estimates, hidden, knots)
    # A root keeps a few large errors from deciding everything.
    sizes = np.sqrt(np.abs(errors))
    weights, logs = _log_linear(inputs, sizes + (0.01 * sizes.mean() or 1e-9), hidden.shape[1])
    scale_range = np.exp(2 * np.quantile(logs, [0.002, 0.998]))
    scales = np.clip(np.exp(2 * logs), *scale_range)
    groups = np.array_split(np.argsort(scales), np.clip(count // _ROWS_IN_A_GROUP, 1, _MOST_GROUPS))
    levels, scaled = np.linspace(0, 1, min(len(groups[-1]), _QUANTILES)), errors / scales
    # A member's squared error is the mean's, plus the members' variance.
    shared = np.nansum(spreads / scales**2) / max(np.sum(spreads == spreads), 1)
    whole = np.mean(np.minimum(scaled**2, np.quantile(scaled**2, 0.99))) or 1
    return Intervals(
        knots=knots,
        weights=2 * weights,
        scale_range=scale_range,
        edges=np.array([scales[group[0]] for group in groups[1:]]),
        errors=np.array([np.quantile(scaled[group], levels) for group in groups]),
        rows=np.array(float(len(groups[-1]))),
        narrowing=np.array(np.sqrt(max(1 - shared / whole, 0.7))),
    )


def _log_linear(inputs: Array, sizes: Array, hidden: int) -> tuple[Array, Array]:
    """Gamma regression, with its ridge penalty chosen by cross-validation.

    Returns the weights, and each row's log mean from the fit that left the row out.
    """
    center, spread = inputs.mean(axis=0), inputs.std(axis=0)
    spread[: len(spread) - hidden] = 1
    center[0], inverse = 0, 1 / np.maximum(spread, 1e-3 * np.median(spread) + 1e-9)
    x, unit = ((inputs - center) * inverse).astype(np.float32), sizes.mean()
    folds = np.random.default_rng(0).permutation(len(x)) % _FOLDS
    grams = np.array([x[folds == k].T @ x[folds == k] for k in range(_FOLDS)], float)
    ridge = np.repeat(_PENALTIES[:, None], x.shape[1], axis=1)
    ridge[:, : x.shape[1] - hidden] = [0, *[_ESTIMATE_PENALTY] * (x.shape[1] - hidden - 1)]
    # There is a fit for each fold and penalty. With a log link, each one's Hessian is constant.
    steps = np.linalg.inv(
        (grams.sum(axis=0) - grams)[:, None] + ridge[:, None] * np.eye(x.shape[1])
    )
    # The weights are (folds, penalties, inputs), and `logs` is (folds, penalties, rows).
    weights = np.zeros((_FOLDS, *ridge.shape))
    trains = (folds != np.arange(_FOLDS)[:, None])[:, None]
    targets = (sizes / unit).astype(np.float32)
    for _ in range(_STEPS):
        logs = (weights.reshape(-1, x.shape[1]).astype(np.float32) @ x.T).reshape(
            _FOLDS, len(ridge), -1
        )
        slopes = trains * np.minimum(targets * np.exp(-np.maximum(logs, -30)) - 1, 4)
        gradients = (slopes.reshape(-1, len(x)) @ x).reshape(weights.shape) - ridge * weights
        weights += 0.8 * np.matvec(steps, gradients)
    left_out = np.clip(logs[folds, :, np.arange(len(x))], -30, 30)
    best = np.mean(left_out + targets[:, None] * np.exp(-left_out), axis=0).argmin()
    found = weights[:, best].mean(axis=0) * inverse
    found[0] += np.log(unit) - found @ center
    return found, left_out[:, best] + np.log(unit)


def _spreads(model: Model, held_out: HeldOut, rows: Array) -> Array:
    """The members' variance on each row. Only those that trained on it count, which errs low: the
    one that did not would also differ by the row's own noise.
    """
    folds = by_fold(model.members)
    if len(folds) < 3 or model.validation_members:
        return np.zeros((len(rows), model.task.width))
    scores = np.array([model.mean_scores(own, held_out.data.x, rows) for own in folds.values()])
    trained = np.array([~np.isin(rows, held_out.folds[fold].validation) for fold in folds])
    return np.asarray(scores.var(axis=0, ddof=1, where=trained[..., None]) * (1 - 1 / len(folds)))
