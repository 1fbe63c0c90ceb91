import numpy as np
import pytest
from sklearn import metrics

from nntrain import InputError
from nntrain.losses import MAE, MSE, BinaryCrossEntropy, CrossEntropy, Huber, mean_loss
from nntrain.network.objective import Objective

RNG = np.random.default_rng(0)
Y, T = 2 * RNG.standard_normal((2, 20, 3))
CLASSES, WEIGHTS = np.arange(20) % 3, RNG.uniform(0.2, 2, 20)
P = np.exp(Y) / np.exp(Y).sum(axis=1, keepdims=True)


def mean(loss, y, target, weights=None):
    weights = np.ones(len(y)) if weights is None else weights / weights.mean()
    return mean_loss(loss, y, target, weights, np.empty_like(y))


def test_values_match_scikit_learn():
    assert mean(MSE(), Y, T) == pytest.approx(metrics.mean_squared_error(T, Y))
    assert mean(MAE(), Y, T) == pytest.approx(metrics.mean_absolute_error(T, Y))
    expected = metrics.log_loss(CLASSES, P, sample_weight=WEIGHTS)
    assert mean(CrossEntropy(), Y, CLASSES, WEIGHTS) == pytest.approx(expected)
    expected = metrics.log_loss(T.ravel() > 0, 1 / (1 + np.exp(-Y.ravel())))
    assert mean(BinaryCrossEntropy(), Y, (T > 0) * 1.0) == pytest.approx(expected)


def test_smoothing_and_huber_match_their_definitions():
    smoothed = 0.8 * np.eye(3)[CLASSES] + 0.2 / 3
    expected = -(smoothed * np.log(P)).sum(axis=1).mean()
    assert mean(CrossEntropy(label_smoothing=0.2), Y, CLASSES) == pytest.approx(expected)
    size = np.abs(Y - T)
    expected = np.where(size < 2, size**2 / 2, 2 * (size - 1)).mean()
    assert mean(Huber(delta=2), Y, T) == pytest.approx(expected)


def test_extreme_scores_give_the_exact_loss():
    assert mean(CrossEntropy(), np.array([[1e4, -1e4]]), np.array([1])) == 2e4
    assert mean(BinaryCrossEntropy(), np.array([[1e4]]), np.array([[0.0]])) == 1e4


def test_losses_never_broadcast():
    with pytest.raises(InputError, match="never broadcast"):
        mean(MSE(), Y[:, :1], T[:, 0])


@pytest.mark.parametrize("engine", ["fast", "numpy"])
@pytest.mark.parametrize("weights_shape", [(7,), (7, 3)])
def test_the_samples_losses_average_to_the_objective(engine, weights_shape):
    rng = np.random.default_rng(0)
    y, target = rng.standard_normal((2, 7, 3), np.float32)
    weights, objective = rng.random(weights_shape, np.float32), Objective(Huber(), engine)
    each = objective.of_each(y, target, weights)
    assert each.shape == (7,)
    assert each.mean() == pytest.approx(objective.of(y, target, weights), rel=1e-5)
