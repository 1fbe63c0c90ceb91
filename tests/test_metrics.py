import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as peer

from nntrain.tasks import Classification, Decision
from nntrain.tasks.metrics import number_metrics
from support import fit


def class_metrics(truth, probabilities):
    task = Classification(name="y", classes=("a", "b"), width=2, positive=1)
    return task.metrics(task.results(truth, probabilities, Decision()))


@given(st.integers(0, 999))
def test_class_metrics_match_scikit_learn_also_on_ties(seed):
    rng = np.random.default_rng(seed)
    truth, chance = rng.permutation(np.arange(40) % 3 == 0) * 1, rng.integers(1, 10, 40) / 10
    predicted = (chance > 0.5) * 1
    assert class_metrics(truth, np.c_[1 - chance, chance]) == pytest.approx(
        {
            "rows": 40,
            "accuracy": peer.accuracy_score(truth, predicted),
            "log_loss": peer.log_loss(truth, chance),
            "macro_f1": peer.f1_score(truth, predicted, average="macro"),
            "balanced_accuracy": peer.balanced_accuracy_score(truth, predicted),
            "roc_auc": peer.roc_auc_score(truth, chance),
            "average_precision": peer.average_precision_score(truth, chance),
        }
    )


def test_number_metrics_match_scikit_learn():
    truth, predicted = np.random.default_rng(0).standard_normal((2, 30, 1))
    assert number_metrics(truth, predicted) == pytest.approx(
        {
            "rows": 30,
            "rmse": peer.root_mean_squared_error(truth, predicted),
            "mae": peer.mean_absolute_error(truth, predicted),
            "r2": peer.r2_score(truth, predicted),
        }
    )


def test_undefined_metrics_are_none():
    zeros = np.zeros(3, int)
    scores = class_metrics(zeros, np.full((3, 2), 0.5))
    assert scores["roc_auc"] is scores["average_precision"] is None
    assert number_metrics(np.full((3, 1), 0.1), np.ones((3, 1)))["r2"] is None


def test_one_missing_target_does_not_pool_outputs_of_unlike_size():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((300, 3))
    y = np.c_[1000 * x[:, 0], rng.random(300)]
    y[0, 1] = np.nan
    model = fit((x, y), training={"calibrate": True, "epochs": 20})
    assert model.task.metrics(model.results(x, y))["r2"] < 0.7  # The second output is noise.
    assert model.decision.limits[1][1] <= 1
