"""Several targets, labels that go together, and skewed amounts."""

import io
import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import nntrain
from nntrain.losses import Poisson, Tweedie
from support import SMALL_STACK, fit, read

GENRES = np.array(["Action", "Comedy", "Drama", "Sci-Fi"])
QUICK = "--set", "training.folds=3", "--epochs", 25


def inputs(rows, seed):
    return pd.DataFrame(
        np.random.default_rng(seed).normal(size=(rows, 4)).round(3), columns=list("abcd")
    )


def customers(rows=400, seed=0):
    x = inputs(rows, seed)
    plan = np.array(["basic", "plus", "top"])[np.digitize(x.c, [-0.5, 0.5])]
    return x.assign(
        spend=(100 + 20 * x.a).round(2), churn=np.where(x.b > 0, "yes", "no"), plan=plan
    )


def films(rows=400, seed=0, join=",".join):
    x = inputs(rows, seed)
    return x.assign(y=[join(GENRES[row].tolist()) for row in x.to_numpy() > 0])


def exported(cli, frame, *options):
    cli("export", "run", "--out", "m.onnx", *options)
    session = onnxruntime.InferenceSession("m.onnx")
    values = session.run(
        None, {own.name: frame[own.name].to_numpy() for own in session.get_inputs()}
    )
    return {own.name: value for own, value in zip(session.get_outputs(), values, strict=True)}


def test_several_targets_of_mixed_kinds_with_gaps(cli):
    train, test = customers(), customers(seed=1)
    train.loc[::2, "spend"], train.loc[1::4, "churn"], test.loc[:9, "plan"] = None, None, None
    train.to_csv("t.csv", index=False)
    test.to_csv("test.csv", index=False)
    targets = [f"--target={name}" for name in ("spend", "churn", "plan")]
    assert "400 rows" in cli("train", "t.csv", *targets, "--out", "run", *QUICK).err
    assert [column.name for column in nntrain.load("run").schema.used] == list("abcd")
    scores = cli("eval", "run", "test.csv", "--json", "--importance").json["targets"]
    assert scores["spend"]["r2"] > 0.9
    assert min(scores["churn"]["accuracy"], scores["plan"]["accuracy"]) > 0.88
    assert scores["plan"]["rows"] == 390

    options = "--interval", 0.8, "--explain", "--threshold", 0.9
    found = pd.read_csv(io.StringIO(cli("predict", "run", "test.csv", *options).out))
    assert scores["spend"]["mae"] == pytest.approx(
        (found.prediction_spend - test.spend).abs().mean()
    )
    assert ((found.prediction_churn == "yes") == (found.probability_churn_yes >= 0.9)).all()
    assert (found.lower_spend <= found.upper_spend).all()
    total = found.filter(regex="^(base|effect)_churn").sum(axis=1)
    np.testing.assert_allclose(total, found.probability_churn_yes, atol=1e-6)
    graph = exported(cli, test, "--threshold", 0.9)
    assert list(graph["prediction_churn"]) == list(found.prediction_churn)
    assert list(nntrain.load("run").predict(test)["plan"]) == list(graph["prediction_plan"])
    cli("eval", "run")
    cli("report", "run", "test.csv")
    cli("train", "--resume", "run")
    cli("train", "t.csv", "--init-from", "run", "--epochs", 1)
    assert cli("gradcheck", "run/config.yaml", "--json").json["passed"]


@pytest.mark.parametrize(
    "join",
    [
        ",".join,
        ", ".join,
        ";".join,
        "|".join,
        json.dumps,
        list,
        lambda own: str(tuple(own)),
        lambda own: str(set(own)),
    ],
)
def test_lists_of_labels_however_they_are_written(join):
    schema, data = read(films(join=join))
    assert schema.target.classes == tuple(GENRES)
    np.testing.assert_array_equal(data.y, data.x > 0)


def test_labels_from_columns_and_from_a_matrix():
    x = inputs(100, 0)
    flags = {name: np.where(x[own] > 0, "Yes", "no") for name, own in zip(GENRES, x, strict=True)}
    frame = x.assign(**flags)
    frame.loc[0, "Drama"] = None
    schema, data = read(frame, list(GENRES))
    assert schema.target.kind == "multilabel"
    assert np.isnan(data.y[0, 2])
    np.testing.assert_array_equal(data.y[1:], data.x[1:] > 0)
    ticks = x.assign(**{name: np.where(own == "Yes", "x", "") for name, own in flags.items()})
    np.testing.assert_array_equal(read(ticks, list(GENRES))[1].y, x > 0)
    assert fit((x, frame[list(GENRES)])).classes == list(GENRES)
    assert read(frame, list(GENRES), task="several")[0].target.kind == "several"
    wide = np.hstack([x, x])
    assert fit((wide, x.to_numpy() > 0)).predict(wide).shape == (100, 4)


def test_a_name_with_a_comma_is_one_class_and_says_so(caplog):
    cities = ["Portland, OR", "Salem, OR", "Portland, ME", "Austin, TX"]
    assert read(inputs(100, 0).assign(y=cities * 25))[0].target.kind == "classification"
    assert "set data.task: multilabel" in caplog.text
    read(films())
    assert "set data.task: classification" in caplog.text


def test_labels_are_predicted_as_the_file_joins_them(cli):
    films(join=", ".join).to_csv("t.csv", index=False)
    (test := films(seed=1, join=", ".join)).to_csv("test.csv", index=False)
    cli("train", "t.csv", "--target", "y", "--out", "run", *QUICK)
    found = pd.read_csv(io.StringIO(cli("predict", "run", "test.csv").out)).fillna("")
    assert np.mean(found.prediction == test.y) > 0.8
    truth, chances = test[list("abcd")].to_numpy() > 0, found.filter(like="probability").to_numpy()
    scores = cli("eval", "run", "test.csv", "--json").json
    flagged = chances >= scores["threshold"]
    assert scores["average_precision"] == pytest.approx(
        metrics.average_precision_score(truth, chances)
    )
    for kind in "micro", "macro":
        assert scores[f"{kind}_f1"] == pytest.approx(metrics.f1_score(truth, flagged, average=kind))
    assert np.mean(exported(cli, test)["prediction"] == flagged) > 0.999
    cli("eval", "run")
    cli("report", "run")
    cli("train", "--resume", "run")


@given(st.sampled_from([1, 1.2, 1.5, 1.9, 2]), st.floats(0.01, 50), st.floats(-3, 3))
def test_log_link_losses_are_half_of_scikit_learns_deviances(power, target, output):
    loss = Poisson() if power == 1 else Tweedie(power=power)
    expected = metrics.mean_tweedie_deviance([target], [np.exp(output)], power=power) / 2
    assert loss.value(np.float64(output), np.float64(target)) == pytest.approx(expected, abs=1e-9)


def test_a_skewed_amount_gets_a_log_link(cli):
    def amounts(seed):
        x, noise = inputs(1500, seed), np.random.default_rng(seed + 9).normal(0, 0.3, 1500)
        return x.assign(y=np.exp(5 + 1.2 * x.a + 0.8 * x.b + noise))

    model, test = nntrain.train(amounts(0), target="y", out="run"), amounts(1)
    assert model.head.loss.type_name() == "tweedie"
    found = model.predict(test)
    assert found.min() > 0
    assert np.median(np.abs(found / test.y - 1)) < 0.24
    assert np.mean(test.y / found) == pytest.approx(1, abs=0.05)
    np.testing.assert_allclose(exported(cli, test)["prediction"], found, rtol=1e-3)


@pytest.mark.parametrize(
    ("target", "sections", "message"),
    [
        ("a", {"loss": "poisson"}, "needs targets 0 or more"),
        (["spend", "spend"], {}, "names a column twice"),
        (["spend", "plan"], {"loss": "mse"}, r"must be joint, with parts of \[1, 3\]"),
        (["spend", "plan"], {"model": [*SMALL_STACK, "softmax"]}, "all the targets' outputs"),
    ],
)
def test_mistakes_are_named(target, sections, message):
    with pytest.raises(nntrain.InputError, match=message):
        fit(customers(), {"target": target}, **sections)


def test_a_run_that_starts_from_another_link():
    x = inputs(400, 0)
    frame, data = x.assign(y=np.exp(4 + x.a)), {"target": "y"}
    first = fit(frame, data, {"epochs": 30}, loss="poisson", out="log")
    same = fit(frame, data, {"init_from": "log"}, optimizer={"lr": 1e-9})
    np.testing.assert_allclose(same.predict(x), first.predict(x), rtol=1e-3)
    fit(frame, data, out="plain")
    changed = fit(frame, data, {"init_from": "plain", "epochs": 30}, loss="poisson")
    assert np.median(np.abs(changed.predict(x) / frame.y - 1)) < 0.15


def test_new_labels_and_classes_in_later_data(cli):
    fit(films(), {"target": "y"}, out="labels")
    (later := films().assign(y=films().y + ",Horror")).to_csv("later.csv", index=False)
    assert 'training lacked "Horror"' in cli("eval", "labels", "later.csv").err
    assert "Horror" in fit(later, None, {"init_from": "labels"}).classes
    fit(customers(), {"target": ["spend", "plan"]}, out="several")
    later = customers().assign(plan=["basic", "plus", "top", "free"] * 100)
    assert "free" in fit(later, None, {"init_from": "several"}).task.label_names


def test_a_sparse_target_counts_as_much_as_a_full_one(cli):
    frame = customers(1000).assign(noise=inputs(1000, 5).a[:100])
    frame.to_csv("t.csv", index=False)
    trained = cli("train", "t.csv", "--target=spend", "--target=noise", "--out", "run", *QUICK)
    assert 'for "noise" is no better' in trained.out + trained.err
    assert cli("eval", "run", "--json").json["error"] > 0.45
