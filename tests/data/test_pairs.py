"""Target means for the cells of grids over two numbers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nntrain
from nntrain.config import Document
from nntrain.recipes.interactions import interacting_pairs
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
    return interacting_pairs(prepare(Document.of(table, target="y")).data.as_read)


def test_the_default_finds_coordinates_but_no_smooth_interaction_or_noise():
    table = places(4000)
    assert pairs_in(table) == [["north", "east"]]
    noise = np.random.default_rng(1).normal(size=4000)
    assert not pairs_in(table.assign(y=noise))
    assert not pairs_in(table.assign(y=table.north * table.east + 0.1 * noise))


def test_an_array_gets_pairs_too():
    table = places(4000)
    data = table.drop(columns="y").to_numpy(), table.y.to_numpy()
    assert prepare(Document.of(data), pilots=True).config.data.pairs == (("x[1]", "x[2]"),)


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
    with pytest.raises(nntrain.InputError, match=r"\[\[latitude, longitude\]\]"):
        experiment_of(places(50), {"target": "y", "pairs": ["north", "east"]})


def test_an_exact_name_wins_over_one_in_another_case():
    table = places(50).rename(columns={"size": "t", "north": "T"})
    (encoder,) = experiment_of(table, {"target": "y", "pairs": [["t", "east"]]}).encoders
    assert encoder.grid_columns[0].tolist() == [0, 2]


def test_pilots_drop_a_pair_whose_pattern_the_network_learns_better_by_itself():
    table = places(2000)
    waves = table.assign(y=np.sin(20 * (table.north - table.east)))
    assert pairs_in(waves)
    assert not prepare(Document.of(waves, target="y"), pilots=True).config.data.pairs


def test_folds_are_fitted_alike_on_any_number_of_threads():
    data = {"target": "y", "pairs": [["north", "east"]], "screen": True}
    for threads in (1, 3):
        training = {"folds": 3, "calibrate": True, "epochs": 1}
        fit(places(600), data, training, threads=threads, out=str(threads))
    assert Path("1/model.safetensors").read_bytes() == Path("3/model.safetensors").read_bytes()


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_training_further_on_the_same_rows_gives_away_no_target(classes):
    table = places(2000).assign(y=np.random.default_rng(1).normal(size=2000))
    if classes:
        table["y"] = "class " + pd.qcut(table.y, classes, labels=False).astype(str)
    data = {"target": "y", "pairs": [["north", "east"]]}
    fit(table, data, {"epochs": 1}, out="old")
    shuffled = table.sample(frac=1, random_state=0)
    experiment = experiment_of(shuffled, data, {"init_from": "old"})
    (encoder,), (fold,), rows = experiment.encoders, experiment.folds, experiment.data.train
    for own, inner_folds in ((fold.train, rows.inner_folds), (fold.validation, None)):
        inputs = np.empty((len(own), *encoder.shape), np.float32)
        encoder.fill_fast(rows.x, own, inputs, inner_folds)
        assert np.abs(np.corrcoef(rows.y[own].T, inputs.T)[0, 1:]).max() < 0.2


def test_training_further_keeps_the_meaning_of_the_means():
    """The commoner class changes, and a few new rows are too little to make means from."""
    old, new = places(3000), places(3000, seed=1)
    old["y"], new["y"] = np.where(old.y > 0.3, "a", "b"), np.where(new.y > 0.9, "a", "b")
    data = {"target": "y", "pairs": [["north", "east"]]}
    saved = fit(old, data, {"epochs": 1}, out="old").members[0].encoder.means[-1]
    many, few = (
        experiment_of(own, data, {"init_from": "old"}).encoders[0].means[-1]
        for own in (new, new[:200])
    )
    assert np.array_equal(few, saved)
    assert 0.3 < np.corrcoef(many[:, 0], saved[:, 0])[0, 1] < 0.99


def test_without_validation_rows_no_pair_is_taken_on_trust():
    document = Document.of(places(4000), [("data.validation", 0)], target="y")
    assert not prepare(document, pilots=True).config.data.pairs
