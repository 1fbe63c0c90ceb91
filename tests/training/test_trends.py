"""Predictions past the range of the training inputs."""

import numpy as np
import pandas as pd
import pytest

import nntrain
from support import run_exported


def trained(shape, noise=0.02, **settings):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.uniform(0, 1, 600), "other": rng.normal(size=600)})
    table["y"] = shape(table.x) + 0.1 * np.sin(table.other) + rng.normal(0, noise, 600)
    return nntrain.train(table, target="y", **{"save": False, **settings})


def at(model, *values):
    return model.predict(np.array([(value, 0) for value in values], float))


def test_a_line_goes_on_in_the_saved_and_the_exported_model():
    trained(lambda x: 3 * x - 1, save=True, out="run")
    model, x = nntrain.load("run"), np.array([-2, 0.5, 1.5, 5])
    np.testing.assert_allclose(at(model, *x), 3 * x - 1, rtol=0.1)
    x = np.append(x, [np.nan, -999])
    np.testing.assert_allclose(
        run_exported(model, {"x": x, "other": np.zeros(6)}), at(model, *x), 1e-4, 1e-5
    )


@pytest.mark.parametrize(
    "shape",
    [
        lambda x: np.minimum(x, 0.6),
        lambda x: np.minimum(x, 0.85),
        lambda x: np.sin(18 * x),
        np.zeros_like,
    ],
    ids=["plateau", "late plateau", "wave", "none"],
)
def test_no_trend_is_invented(shape):
    edge, far = at(trained(shape), 1, 3)
    assert far == pytest.approx(edge, abs=0.3)


def test_a_trend_follows_neither_a_gap_code_nor_its_way_below_zero():
    edge, below, code = at(trained(lambda x: 3 * x + 1), 0, -2, -999)
    assert below == 0
    assert code == pytest.approx(edge, abs=0.1)


def test_a_dated_trend_goes_on_with_its_weekly_pattern():
    days = pd.date_range("2021-01-01", periods=1000)
    sales = 0.2 * np.arange(1000) + 30 * (days.day_of_week > 4)
    table = pd.DataFrame({"day": days, "y": sales + np.random.default_rng(0).normal(0, 3, 1000)})
    model = nntrain.train(table[:800], target="y", save=False)
    assert np.abs(model.predict(table[800:]) - sales[800:]).mean() < 5


def test_rows_outside_the_range_are_counted_by_column(caplog):
    model = trained(lambda x: x)
    caplog.clear()
    at(model, 0.5)
    assert not caplog.text
    model.predict(pd.DataFrame({"x": [-999, 0.5, 2], "other": [0, 50, 0]}))
    assert 'column "x" has 2 rows far outside the training range' in caplog.text
    assert 'column "other" has 1 row far outside' in caplog.text


def test_columns_that_move_together_and_groups_that_disagree_give_no_false_trend():
    rng = np.random.default_rng(0)
    x, falls = rng.uniform(0, 1, 800), np.arange(800) % 4 == 0
    noise = rng.normal(0, 0.02, 800)
    for other, y, far in [(x**2, np.minimum(x, 0.5), 4), (falls * 1.0, np.where(falls, -x, x), 1)]:
        table = pd.DataFrame({"x": x, "other": other, "y": y + noise})
        edge, beyond = nntrain.train(table, target="y", save=False).predict([[1, 1], [2, far]])
        assert beyond == pytest.approx(edge, abs=0.1)


def test_a_model_that_is_trained_further_learns_the_new_range(caplog):
    trained(lambda x: 3 * x, save=True, out="old")
    x = np.random.default_rng(0).uniform(1, 4, 600)
    table = pd.DataFrame({"x": x, "other": 0 * x, "y": 3 * x})
    model = nntrain.train(table, settings={"training.init_from": "old"}, save=False)
    caplog.clear()
    np.testing.assert_allclose(at(model, 2, 3.9), [6, 11.7], rtol=0.05)
    assert "outside" not in caplog.text
