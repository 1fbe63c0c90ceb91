from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nntrain
from nntrain.config import Document
from nntrain.evaluation import evaluate
from nntrain.runs.checkpoint import Checkpoint
from nntrain.training import prepare
from nntrain.training.selection import Selection
from support import PENGUINS, blobs, config, experiment_of, fit, run_exported, weights_of, write

LINEAR = {"model": ["dense"], "data.numbers": "bins", "optimizer.lr": 0.05}
FOLDS = {"folds": 3, "calibrate": True}
WRITTEN = f"""\
data: {{train: {PENGUINS}, target: body_mass_g}}
model: [{{type: dense, units: 8}}, relu, dense]
optimizer: {{lr: 0.02}}
training: {{epochs: 6, batch_size: 32, folds: 3, calibrate: true}}
ensemble:
  - {{weight: 1}}
  - {{weight: 3, settings: {{model: [dense], data.numbers: bins, loss: poisson}}}}
"""


def numbers(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, 3))
    return x, x[:, 0] * x[:, 1] + x[:, 2] + 0.1 * rng.standard_normal(rows)


def test_the_answer_is_the_weighted_mean_of_the_variants_trained_alone():
    x, y = numbers()
    ensemble = [{"weight": 1}, {"weight": 3, "settings": LINEAR}]
    both = fit((x, y), training={"folds": 3}, ensemble=ensemble)
    first, second = (
        nntrain.train(config((x, y), training={"folds": 3}), settings=own, save=False)
        for own in ({}, LINEAR)
    )
    assert np.allclose(both.predict(x), (first.predict(x) + 3 * second.predict(x)) / 4)
    assert np.allclose(run_exported(both, {"x": x}), both.predict(x), atol=1e-4)


def test_an_ensemble_is_one_file_that_every_command_takes(cli):
    trained = cli("train", write("c.yaml", WRITTEN), "--out", "run", "--json").json
    assert cli("eval", "run", "--json").json["rmse"] == pytest.approx(trained["validation"]["rmse"])
    Path("run/model.safetensors").rename("alone.safetensors")
    cli("predict", "alone.safetensors", PENGUINS, "--explain", "--interval", 0.8, "--out", "p.csv")
    found = pd.read_csv("p.csv")
    assert np.allclose(found.base + found.filter(like="effect_").sum(axis=1), found.prediction)
    cli("export", "alone.safetensors", "--out", "m.onnx")
    cli("report", "alone.safetensors", PENGUINS)
    summary = cli("summary", "alone.safetensors", "--json").json
    assert [own["weight"] for own in summary["variants"]] == [0.25, 0.75]
    assert summary["variants"] == cli("summary", "c.yaml", "--json").json["variants"]
    cli("train", "run/config.yaml", "--out", "again")
    assert Path("again/model.safetensors").read_bytes() == Path("alone.safetensors").read_bytes()
    assert "first variant" in cli("train", PENGUINS, "--init-from", "again", "--epochs", 1).err
    assert "only ensemble[0]" in cli("train", "c.yaml", "--init-from", "again").err


def test_even_few_rows_give_a_useless_first_variant_no_weight():
    useless = {"optimizer.lr": 1e-9}
    model = fit(numbers(), training=FOLDS | {"epochs": 20}, ensemble=[{"settings": useless}, {}])
    assert [own.variant for own in model.variants] == [1]


def test_the_rows_that_chose_the_weights_are_cross_fitted_even_if_they_are_a_sample(monkeypatch):
    monkeypatch.setattr("nntrain.runs.held_out._MOST_CHOOSING_SCORES", 60)
    ensemble = [{"settings": {"optimizer.lr": 0.01 + 0.002 * index}} for index in range(8)]
    np.savez("d.npz", **dict(zip("xy", numbers(2000), strict=True)))
    model = fit("d.npz", ensemble=ensemble, out="run")
    checkpoint = Checkpoint.load(Path("run/checkpoint.safetensors"))
    assert len(checkpoint.cross_fitted.rows) == 60
    assert evaluate(model, Path("run")).metrics["rmse"] == checkpoint.validation["rmse"]


def test_written_settings_are_never_dropped():
    data = {"train": numbers()}
    written = [{}, {"settings": {"training.epochs": 5, "optimizer": {"type": "sgd", "lr": 0.1}}}]
    values = {"data": data, "training": {"epochs": 2}, "ensemble": written}
    config = prepare(Document.of(values, [("optimizer.weight_decay", 0.5)])).variants[1].config
    assert (config.training.epochs, config.optimizer.type_name()) == (5, "sgd")
    assert (config.optimizer.lr, config.optimizer.weight_decay) == (0.1, 0.5)


def test_a_split_by_time_repeats_every_variant_on_all_rows():
    x, y = numbers()
    ensemble = [{"weight": 1}, {"weight": 1, "settings": LINEAR}]
    np.savez("d.npz", x=x, y=y)
    model = fit("d.npz", {"split": "time"}, FOLDS, ensemble=ensemble, out="run")
    assert (len(model.members), len(model.validation_members)) == (6, 6)
    assert np.array_equal(nntrain.load("run").predict(x), model.predict(x))
    assert len(evaluate(model, Path("run")).truth) == 60


def test_a_stopped_ensemble_has_a_model_and_resumes_to_the_same_one(cli, monkeypatch):
    cli("train", write("c.yaml", WRITTEN), "--out", "whole")

    def stop_in_the_second_variant(session, record):
        session.stopping |= record["member"] == 4 and record["epoch"] == 2

    with monkeypatch.context() as patch:
        patch.setattr("nntrain.training.session.Session.epoch_ended", stop_in_the_second_variant)
        cli("train", "c.yaml", "--out", "run", "--threads", 1, status=130)
    assert len(nntrain.load("run").variants) == 1
    cli("train", "--resume", "run")
    assert np.array_equal(weights_of(nntrain.load("run")), weights_of(nntrain.load("whole")))


def test_a_setting_on_the_command_line_holds_for_every_variant(cli):
    text = WRITTEN.replace("loss: poisson", "training.epochs: 50")
    assert cli("train", write("c.yaml", text), "--epochs", 2, "--json").json["epochs"] == 2


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        ("{settings: {}}", "has no weight"),
        ("{weight: 0}", "greater than 0"),
        ("{weight: 1, settings: {training.folds: 2}}", "training.folds"),
        ("{weight: 1e308}", "less than"),
        ("{weight: 1, settings: {data.ignore: [island]}}", "must share"),
        ("{weight: 1, settings: {optimiser.lr: 1}}", 'Did you mean "optimizer"'),
        ("{weight: 1, settings: {model: [max_pool2d, dense]}}", "max_pool2d needs"),
    ],
)
def test_a_bad_variant_is_refused_with_its_line(cli, variant, message):
    refusal = cli("train", write("c.yaml", f"{WRITTEN}  - {variant}"), status=2).err
    assert "c.yaml:8: ensemble[2]" in refusal
    assert message in refusal


def test_a_variant_that_diverges_is_named(cli):
    text = WRITTEN + "  - {weight: 1, settings: {optimizer: {type: sgd, lr: 1e30}}}"
    assert "ensemble[2]: Training diverged" in cli("train", write("c.yaml", text), status=1).err


def selection_of(data, candidates):
    selection = Selection(experiment_of(data), np.arange(len(data[1])))
    for scores in candidates:
        selection.add(scores)
    return selection


@given(st.integers(0, 99), st.integers(1, 6))
def test_selection_is_the_naive_greedy_one_for_squared_error(seed, count):
    rng, (x, y) = np.random.default_rng(seed), numbers(5000)
    candidates = y[:, None] + rng.uniform(1, 1.3, (count, 1, 1)) * rng.normal(size=(count, 5000, 1))
    picks = []
    for _ in range(20):
        means = [candidates[[*picks, index]].mean(axis=0) for index in range(count)]
        picks.append(np.argmin([np.mean((own[:, 0] - y) ** 2) for own in means]))
    weights = selection_of((x, y), candidates).choose().weights
    assert np.allclose(weights, np.bincount(picks, minlength=count) / 20)


def test_choosing_among_many_guesses_flatters_unless_it_is_cross_fitted():
    x, y = blobs(600, classes=2)
    guesses = 0.1 * np.random.default_rng(0).standard_normal((100, 600, 2))
    selection = selection_of((x, y), guesses)
    weights, cross_fitted = selection.choose()
    accuracy = [
        np.mean(own.argmax(axis=1) == y)
        for own in (selection.combined(weights), cross_fitted.scores)
    ]
    assert accuracy[0] > 0.55
    assert accuracy[1] < 0.54


def test_candidates_of_different_groups_are_never_combined():
    x, y = numbers(5000)
    noise = np.random.default_rng(0).standard_normal((5000, 1))
    selection = selection_of((x, y), [y[:, None] + noise])
    selection.add(y[:, None] - 0.9 * noise, "other features")
    assert list(selection.choose().weights) == [0, 1]
