"""Padded sequences, targets of any shape, and reconstruction."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import nntrain
from support import PENGUINS, ROOT, fit, read, run_exported, weights_of, write

EACH_STEP = [{"type": "gru", "units": 16, "output": "all"}, "dense"]


def padded(rows=120, steps=9, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, steps, 2)).astype(np.float32)
    real = np.arange(steps) < rng.integers(2, steps + 1, (rows, 1))
    x[~real] = np.nan
    return x, real


def with_more_padding(x, value=np.nan):
    return np.concatenate([x, np.full_like(x, value)], axis=1)


@pytest.mark.parametrize("engine", ["fast", "numpy"])
@pytest.mark.parametrize(
    "stack",
    [
        [{"type": "lstm", "units": 5, "direction": "both"}],
        [{"type": "attention", "rotary": True}, "layer_norm", "global_avg_pool"],
        [{"type": "conv1d", "filters": 4}, "batch_norm", "max_pool1d", "global_max_pool"],
        [{"type": "conv1d", "filters": 4, "stride": 2}, "avg_pool1d", {"type": "gru", "units": 3}],
    ],
    ids=["lstm", "attention", "batch_norm", "strides"],
)
def test_padding_changes_neither_training_nor_answers(stack, engine):
    x, _ = padded(steps=10)
    y = (x[:, 0, 0] > 0).astype(int)
    short, long = (
        fit(
            (own, y),
            training={"epochs": 1},
            model=[*stack, "dense"],
            optimizer="sgd",
            engine=engine,
        )
        for own in (x, with_more_padding(x))
    )
    assert np.allclose(weights_of(short), weights_of(long), atol=1e-4)
    expected = short.predict_proba(x)
    assert np.allclose(short.predict_proba(with_more_padding(x)), expected, atol=1e-5)
    length = np.sum(~np.isnan(x[3, :, 0]))
    assert np.allclose(short.predict_proba(x[3:4, :length]), expected[3], atol=1e-5)
    assert np.allclose(run_exported(short, {"x": x}), expected, atol=1e-4)


def test_sequences_get_a_recipe_of_their_own(cli):
    x, _ = padded(200, 20)
    np.savez("d.npz", x=x, y=np.nanmax(x[..., 1], axis=1) > 1.3)
    assert cli("train", "d.npz", "--epochs", 10, "--json").json["validation"]["accuracy"] > 0.8
    assert "conv1d" in Path("runs/d-1/config.yaml").read_text()
    cli("report", "runs/d-1")


def test_a_label_for_each_step_is_tagging_and_padding_has_none(cli):
    x, real = padded()
    y = np.where(real, np.roll(x[..., 0], 1, axis=1) > 0, 1).astype(int)
    y[:, 0] = -1
    model = fit((x, y), training={"epochs": 25, "calibrate": True}, model=EACH_STEP, out="run")
    assert model.predict_proba(x).shape == (120, 9, 2)
    right = (model.predict(x) == y)[real & (y >= 0)]
    assert right.mean() > 0.9
    for name, arrays in {"a": (x, y), "b": (with_more_padding(x), with_more_padding(y, 0))}.items():
        np.savez(f"{name}.npz", x=arrays[0], y=arrays[1])
        scores = cli("eval", "run", f"{name}.npz", "--json").json
        assert (scores["rows"], scores["accuracy"]) == (len(right), pytest.approx(right.mean()))
    assert np.allclose(run_exported(model, {"x": x}), model.predict_proba(x), atol=1e-4)
    assert cli("predict", "run", "a.npz").out.startswith("prediction_0,")
    assert cli("train", "a.npz", "--epochs", 1, "--json").json["validation"]["rows"] == len(right)


def test_targets_at_padding_tokens_do_not_count():
    _, real = padded()
    x = np.random.default_rng(0).integers(1, 6, real.shape) * real
    stack = [{"type": "embedding", "units": 4, "padding": 0}, *EACH_STEP]
    ones, zeros = (
        fit((x, np.where(real, x % 2, filler)), {"task": "tagging"}, model=stack)
        for filler in (1, 0)
    )
    assert ones.head.stack[0].tokens == 6
    assert np.array_equal(weights_of(ones), weights_of(zeros))


@pytest.mark.parametrize("engine", ["fast", "numpy"])
def test_numbers_for_each_step_may_have_gaps(cli, engine):
    x, real = padded()
    y = np.cumsum(x, axis=1) * [1, 100] + 5
    y[::3, 1, 0] = np.nan
    np.savez("d.npz", x=x, y=np.where(real[..., None], y, 1e6))
    model = fit("d.npz", training={"epochs": 20}, model=EACH_STEP, out="run", engine=engine)
    predicted, scores = model.predict(x), cli("eval", "run", "d.npz", "--json").json
    assert scores["rmse"] == pytest.approx(np.sqrt(np.nanmean((predicted - y) ** 2)), rel=1e-4)
    assert scores["r2"] > 0.9
    assert np.allclose(run_exported(model, {"x": x}), predicted, atol=0.02)


def test_an_image_may_be_the_target():
    x = np.random.default_rng(0).standard_normal((80, 4, 4, 1))
    y = x.repeat(2, 1).repeat(2, 2)[..., 0] * 7
    stack = ["upsample2d", {"type": "conv2d", "filters": 1, "kernel": 1}]
    model = fit((x, y), training={"epochs": 60}, model=stack, optimizer={"lr": 0.1})
    assert np.allclose(model.predict(x), y, atol=0.5)
    with pytest.raises(nntrain.InputError, match="not its target"):
        fit((x, y), training={"augment": {"flip": True}}, model=stack)


def test_the_example_autoencoder_gives_codes(cli):
    cli("train", ROOT / "configs" / "autoencoder.yaml", "--epochs", 10, "--out", "run")
    assert cli("eval", "run", "--json").json["r2"] > 0.6
    test = ROOT / "data" / "digits.test.csv"
    cli("predict", "run", test, "--layer", 4, "--keep", "digit", "--out", "codes.csv")
    codes, model = pd.read_csv("codes.csv"), nntrain.load("run")
    assert list(codes) == ["digit", *(f"output_{i}" for i in range(8))]
    weights = model.members[0].network.params
    expected = model.layer_outputs(test, 3) @ weights["4.weight"] + weights["4.bias"]
    assert np.allclose(codes.iloc[:, 1:], expected, atol=1e-4)
    assert "from 0 to 10" in cli("predict", "run", test, "--layer", 11, status=2).err
    cli("export", "run", "--out", "model.onnx")
    cli("report", "run")


def test_a_table_with_gaps_is_reconstructed_but_its_words_are_not(cli):
    task = "--set", "data.task=reconstruct", "--json"
    assert "--ignore" in cli("train", PENGUINS, *task, status=2).err
    ignore = "--set", "data.ignore=[species,island,sex]"
    assert cli("train", PENGUINS, *task, *ignore).json["validation"]["r2"] > 0.6
    assert cli("predict", "runs/penguins-1", PENGUINS).out.startswith("prediction_bill_length_mm,")


def test_images_need_no_classes_to_be_reconstructed(cli):
    Path("photos").mkdir()
    for index in range(60):
        Image.new("L", (8, 8), 4 * index).save(f"photos/{index:02}.png")
    write(
        "c.yaml",
        "data: {train: photos, task: reconstruct}\nloss: binary_cross_entropy\n"
        "model: [flatten, {type: dense, units: 2}, dense, sigmoid]\noptimizer: {lr: 0.02}\n"
        "training: {batch_size: 8}",
    )
    cli("train", "c.yaml", "--out", "run")
    assert cli("eval", "run", "photos", "--json").json["r2"] > 0.9
    drawn = nntrain.load("run").predict("photos")
    assert drawn.shape == (60, 8, 8, 1)
    assert drawn[30].mean() == pytest.approx(120, abs=15)
    cli("export", "run", "--out", "model.onnx")


@pytest.mark.parametrize("marker", [-100, np.nan, 99])
def test_any_marker_at_the_padding_gives_the_same_classes(marker):
    x, real = padded()
    schema, _ = read((x, np.where(real, x[..., 0] > 0, marker)), None)
    assert (schema.target.kind, schema.target.classes) == ("tagging", ("0", "1"))


def test_a_forecast_as_long_as_its_input_keeps_every_target():
    x, _ = padded()
    y = np.random.default_rng(0).standard_normal(x.shape[:2])
    assert np.array_equal(read((x, y), None)[1].y, y)


def test_a_row_with_some_of_its_targets_is_kept_and_trends_still_hold():
    x = np.random.default_rng(0).uniform(0, 3, (600, 2))
    y = 2 * x
    y[0, 0] = np.nan
    assert [len(read((x, y), None, legacy=legacy)[1]) for legacy in (False, True)] == [600, 599]
    model = fit((x, y), {"numbers": "bins"}, {"epochs": 20, "calibrate": True})
    assert model.predict([[20, 1]])[0, 0] == pytest.approx(40, rel=0.1)


def test_a_run_may_start_from_a_model_of_another_length():
    x, _ = padded()
    y, stack = (x[:, 0, 0] > 0).astype(int), [{"type": "gru", "units": 4}, "dense"]
    fit((with_more_padding(x), y), model=stack, out="run")
    short, same, long = (
        fit((own, y), training={"init_from": "run"}, model=stack)
        for own in (x, with_more_padding(x), with_more_padding(with_more_padding(x)))
    )
    assert np.array_equal(weights_of(short), weights_of(same))
    assert np.array_equal(weights_of(long), weights_of(same))
    with pytest.raises(nntrain.InputError, match="at most 18"):
        fit((np.ones((120, 30, 2)), y), training={"init_from": "run"}, model=stack)


def test_a_threshold_for_tagging_can_be_chosen_by_a_rule(cli):
    x, real = padded()
    y = np.where(real, x[..., 0] > 1, -1)
    np.savez("steps.npz", x=x, y=y)
    model = fit("steps.npz", training={"threshold": "recall=0.9"}, model=EACH_STEP, out="run")
    assert model.decision.threshold is not None
    found = np.array(cli("eval", "run", "--json").json["confusion"])[1]
    assert found[1] >= 0.9 * found.sum()
