"""Targets and columns that would train a wrong or useless model."""

import numpy as np
import pandas as pd
import pytest

import nntrain
from nntrain import InputError
from support import fit, read


def frame(y, **columns):
    return pd.DataFrame({**columns, "x": np.random.default_rng(0).normal(size=len(y)), "y": y})


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("mean", [0.4, 1, 3])
def test_a_small_count_is_a_regression(seed, mean):
    rng = np.random.default_rng(seed)
    table = frame(rng.poisson(mean * rng.gamma(2, 0.5, 1500)))
    assert read(table)[0].target.kind == "regression"


def test_the_target_name_settles_counts_that_could_be_codes():
    table = frame(np.repeat([0, 1, 2, 3, 4], [900, 300, 90, 30, 9]))
    assert read(table.rename(columns={"y": "label"}), "label")[0].target.kind == "classification"
    table = frame(np.arange(90) % 3).rename(columns={"y": "num_children"})
    assert read(table, "num_children")[0].target.kind == "regression"


@pytest.mark.parametrize("code", [-999, -9999.9, 9999, -1, -32768])
def test_a_gap_code_in_the_target_is_refused(code):
    y = np.random.default_rng(0).uniform(1, 9, 200)
    y[::20] = code
    with pytest.raises(InputError, match=rf"holds {code} in 10 of 200.*data.missing to \[{code}\]"):
        read(frame(y))
    with pytest.raises(InputError, match=f"write NaN for {code}"):
        fit((np.ones((200, 2)), y))
    assert len(read(frame(y), missing=[code])[1]) == 190
    assert len(read(frame(y), missing=[])[1]) == 200


def test_real_extremes_are_not_gap_codes():
    rng = np.random.default_rng(0)
    mostly_zero = rng.uniform(1000, 1100, 300) * (rng.random(300) < 0.3)
    for y in (mostly_zero, np.minimum(rng.integers(150, size=300), 99), rng.pareto(0.7, 300)):
        assert len(read(frame(y))[1]) == 300


def test_a_gap_code_among_inputs_is_named(caplog):
    read(frame(np.arange(100) % 2, a=np.where(np.arange(100) % 9, np.linspace(0, 5, 100), -999)))
    assert 'column "a" holds -999' in caplog.text


@pytest.mark.parametrize("form", ["csv", "twice", "parquet"])
def test_a_saved_index_is_left_out(form):
    table = frame(np.arange(900) // 450).sample(200, random_state=0)
    if form == "parquet":
        table.to_parquet(path := "t.parquet")
    else:
        table.to_csv(path := "t.csv")
    if form == "twice":
        pd.read_csv(path).to_csv(path)
    assert read(path)[0].feature_names() == ["x"]


def test_a_target_with_a_class_for_nearly_every_row_is_refused():
    table = frame([f"name {n % 90}" for n in range(100)])
    with pytest.raises(InputError, match="90 classes in 100 rows"):
        read(table)
    assert read(table, task="classification")[0].target.width == 90


def test_a_model_that_learned_nothing_says_so(caplog):
    texts = [f"R-{n}" for n in range(200)]
    nntrain.train(frame(np.arange(200) % 2, title=texts, review=texts), target="y", save=False)
    assert 'can learn only from "x"' in caplog.text
    assert 'no better than always answering "0". It could not use "title", "review"' in caplog.text


def test_gap_codes_are_found_beside_each_other_and_in_a_test_file(cli):
    y = np.random.default_rng(0).normal(20, 5, 200)
    frame(y).to_csv("t.csv", index=False)
    fit("t.csv", {"target": "y"}, out="run")
    y[:10], y[10:14] = -999, -888
    frame(y).to_csv("test.csv", index=False)
    with pytest.raises(InputError, match="holds -999"):
        read("test.csv", missing=["unknown"])
    assert "holds -999" in cli("eval", "run", "test.csv", status=2).err


def test_a_rating_is_a_number_whatever_its_shares():
    stars = np.repeat([1, 2, 3, 4, 5], [30, 10, 15, 35, 110])
    assert (
        read(frame(stars).rename(columns={"y": "Rating"}), "Rating")[0].target.kind == "regression"
    )
    assert read(frame(stars))[0].target.kind == "classification"
