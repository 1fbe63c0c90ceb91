"""Target means for the cells of grids over two numbers."""

import numpy as np
import pandas as pd
import pytest

import nntrain
from nntrain.config import Document
from nntrain.training import prepare
from support import experiment_of, fit, run_exported


def places(rows, seed=0):
    """Each of 400 small districts has a price of its own."""
    rng = np.random.default_rng(seed)
    north, east, size = rng.random((3, rows))
    district = np.random.default_rng(9).normal(size=(20, 20))
    price = district[(20 * north).astype(int), (20 * east).astype(int)] + size
    return pd.DataFrame({"size": size, "north": north, "east": east, "y": price})


def pairs_in(table):
    return prepare(Document.of(table, target="y")).config.data.pairs


def test_the_default_finds_coordinates_but_no_smooth_interaction_or_noise():
    table = places(4000)
    assert pairs_in(table) == (("north", "east"),)
    noise = np.random.default_rng(1).normal(size=4000)
    assert not pairs_in(table.assign(y=noise))
    assert not pairs_in(table.assign(y=table.north * table.east + 0.1 * noise))


def test_an_array_gets_pairs_too():
    table = places(4000)
    data = table.drop(columns="y").to_numpy(), table.y.to_numpy()
    assert prepare(Document.of(data)).config.data.pairs == (("x[1]", "x[2]"),)


def test_a_pair_helps_on_new_rows_and_is_saved_and_exported():
    train, test = places(4000), places(500, seed=1)
    test.loc[::50, "north"] = np.nan
    plain = fit(train, {"target": "y"})
    model = fit(train, {"target": "y", "pairs": [["North", "east"]]}, out="run")
    errors = [np.std(own.predict(test) - test.y) for own in (plain, model)]
    assert errors[1] < 0.7 * errors[0]
    assert np.array_equal(nntrain.load("run").predict(test), model.predict(test))
    feed = {name: test[name].to_numpy() for name in ("size", "north", "east")}
    assert np.allclose(run_exported(model, feed), model.predict(test), atol=1e-4)


def test_no_row_reads_its_own_target():
    table = places(3000).assign(y=np.random.default_rng(1).normal(size=3000))
    experiment = experiment_of(table, {"target": "y", "pairs": [["north", "east"]]})
    (encoder,), (fold,), data = experiment.encoders, experiment.folds, experiment.data.train
    inputs = np.empty((len(fold.train), *encoder.shape), np.float32)
    encoder.fill(data.x, fold.train, inputs, data.inner_folds)
    assert np.abs(np.corrcoef(data.y[fold.train].T, inputs.T)[0, 1:]).max() < 0.1


def test_a_pair_must_name_numbers():
    with pytest.raises(nntrain.InputError, match=r'data.pairs names "nort".*"north"'):
        experiment_of(places(50), {"target": "y", "pairs": [["nort", "east"]]})
