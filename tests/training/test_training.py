import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, log_loss

import nntrain
from nntrain import JobError
from nntrain.runs.folder import Run
from nntrain.tasks.calibration import fit_temperature
from nntrain.tasks.thresholds import curve_of, threshold_for
from nntrain.training.trainer import batch_bounds
from support import PENGUINS, blobs, experiment_of, fit, weights_of

NOISY_STACK = [{"type": "dense", "units": 32}, "batch_norm", "relu", "dropout", "dense"]


def history(folder="run"):
    return Run(Path(folder)).read_history()


@pytest.mark.parametrize("folds", [1, 3])
def test_the_same_seed_or_the_saved_config_gives_the_same_file(folds):
    for out, seed in (("a", 0), ("b", 0), ("c", 1)):
        fit(
            PENGUINS,
            {"target": "sex", "missing": "NA"},
            {"seed": seed, "folds": folds},
            model=NOISY_STACK,
            out=out,
        )
    nntrain.train("a/config.yaml", out="d")
    a, b, c, d = (Path(out, "model.safetensors").read_bytes() for out in "abcd")
    assert a == b == d != c


def test_a_fold_model_is_the_same_on_any_number_of_threads():
    one, two = (fit(training={"folds": 4}, threads=threads) for threads in (1, 2))
    np.testing.assert_array_equal(weights_of(one), weights_of(two))


@pytest.mark.parametrize("patience", [None, 3])
def test_the_best_epoch_is_what_is_saved(patience):
    x, y = blobs(120)
    y = np.random.default_rng(0).permutation(y)
    model = fit((x, y), training={"epochs": 40, "patience": patience}, out="run")
    losses = [line["validation_log_loss"] for line in history()]
    assert len(losses) == (40 if patience is None else np.argmin(losses) + 1 + 3)
    assert np.argmin(losses) < len(losses) - 1
    rows = experiment_of((x, y)).folds[0].validation
    assert log_loss(y[rows], model.predict_proba(x[rows])) == pytest.approx(min(losses))


@given(st.integers(1, 300), st.integers(1, 70))
def test_batches_cover_every_row_once(rows, size):
    bounds = batch_bounds(rows, size)
    assert [row for start, stop in bounds for row in range(start, stop)] == list(range(rows))
    assert all(min(rows, size / 2) <= stop - start <= size for start, stop in bounds)


@pytest.mark.parametrize(("rows", "size"), [(33, 32), (3, 2), (20, 1), (5, 128)])
def test_any_row_count_trains_with_batch_norm(rows, size):
    x, y = blobs(rows, 2)
    model = fit((x, y), {"validation": 0}, {"batch_size": size}, model=NOISY_STACK)
    assert np.isfinite(model.predict_proba(x)).all()


@pytest.mark.parametrize("average", [0, 2])
def test_batch_norm_is_right_after_few_steps(average):
    x, y = blobs(40, 2)
    stack = [{"type": "dense", "units": 8}, {"type": "batch_norm", "momentum": 0.001}, "dense"]
    training = {"epochs": 12, "batch_size": 40, "average": average}
    model = fit((x, y), {"validation": 0}, training, model=stack, optimizer={"lr": 0.2}, out="run")
    assert log_loss(y, model.predict_proba(x)) < history()[-1]["train_loss"] + 0.05


def test_divergence_says_where_and_keeps_the_best_model():
    x, _ = blobs()
    rising = {"type": "constant", "warmup": 30}
    with pytest.raises(JobError, match=r"diverged in epoch.*optimizer.lr=0.3.*kept in run"):
        fit(
            (x, x[:, 0]),
            None,
            {"epochs": 99},
            optimizer={"type": "sgd", "lr": 3},
            schedule=rising,
            out="run",
        )
    assert np.abs(nntrain.load("run").predict(x) - x[:, 0]).mean() < 1
    for line in Path("run/history.jsonl").read_text().splitlines():
        json.loads(line, parse_constant=pytest.fail)


def test_test_data_changes_nothing():
    assert (weights_of(fit(data={"test": blobs(seed=5)})) == weights_of(fit())).all()


def test_frozen_layers_stay():
    stack = [{"type": "dense", "units": 8, "frozen": True}, "relu", "dense"]
    before = experiment_of(model=stack).member(0, 1).network.params
    after = fit(model=stack, optimizer={"type": "adamw"}).members[0].network.params
    assert [name for name in after if (after[name] != before[name]).any()] == ["2.weight", "2.bias"]


def test_sample_weights_decide_between_conflicting_rows():
    frame = pd.DataFrame(
        {"a": [0, 1] * 200, "y": ["p", "p", "q", "q"] * 100, "w": [9, 9, 1, 1] * 100}
    )
    model = fit(frame, {"target": "y", "weight": "w"}, {"epochs": 30})
    assert model.predict_proba(frame[["a"]])[:, 0] == pytest.approx(0.9, abs=0.04)


def rare_positives():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((4000, 2))
    return x, (rng.random(4000) < 1 / (1 + np.exp(3.5 - 1.5 * x[:, 0]))) * 1


def test_class_weights_raise_recall_and_leave_probabilities_true():
    x, y = rare_positives()
    plain = fit((x, y))
    weighted = fit((x, y), loss={"type": "cross_entropy", "class_weights": "balanced"})
    assert weighted.predict(x)[y == 1].mean() > plain.predict(x)[y == 1].mean() + 0.3
    assert weighted.predict_proba(x)[:, 1].mean() == pytest.approx(y.mean(), rel=0.2)


@pytest.mark.parametrize("threshold", [0.1, "f1"])
def test_a_threshold_is_saved_and_used(threshold):
    x, y = rare_positives()
    fit((x, y), training={"threshold": threshold, "folds": 2}, out="run")
    model = nntrain.load("run")
    chances = model.predict_proba(x)[:, 1]
    assert (model.predict(x) == (chances >= model.decision.threshold)).all()
    assert f1_score(y, model.predict(x)) > f1_score(y, chances > 0.5)


def test_the_chosen_threshold_is_the_best_there_is():
    x, y = rare_positives()
    chances, y = np.round(1 / (1 + np.exp(-x[:300, 0])), 2), y[:300]
    best = max(f1_score(y, chances >= level) for level in np.unique(chances))
    assert f1_score(y, chances >= threshold_for("f1", curve_of(y == 1, chances))) == best


def test_a_calibrated_model_rules_nothing_out():
    model = fit(training={"calibrate": True, "folds": 2})
    assert model.predict_proba(1000 * blobs()[0]).min() == pytest.approx(0.1 / 200 / 3)


def test_temperature_undoes_overconfidence():
    x, y = rare_positives()
    scores = 3 * np.c_[0 * y, 1.5 * x[:, 0] - 3.5]
    assert fit_temperature(scores, 0, y, np.ones(len(y))) == pytest.approx(3, rel=0.1)
