from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nntrain
from nntrain.config import Document
from nntrain.training.preparation import prepare
from support import PENGUINS, run_exported, weights_of, write


def prepared(**settings):
    settings = {key.replace("__", "."): value for key, value in settings.items()}
    return prepare(Document.of(PENGUINS, settings.items(), target="species"))


def test_init_writes_exactly_what_training_without_a_config_does(cli):
    pd.read_csv(PENGUINS).rename(columns={"year": "type"}).to_csv("t.csv", index=False)
    options = ("t.csv", "--target", "species", "--set", "data.columns.type=category")
    cli("init", *options, "--out", "configs/c.yaml")
    assert len(Path("configs/c.yaml").read_text().splitlines()) < 75
    assert cli("train", *options, "--out", "a", "--json").json["validation"]["accuracy"] > 0.97
    cli("train", "configs/c.yaml", "--out", "b")
    assert Path("a/model.safetensors").read_bytes() == Path("b/model.safetensors").read_bytes()
    cli("eval", "a")
    assert "must be a new file" in cli("init", *options, "--out", "configs/c.yaml", status=2).err


def test_the_recipe_gives_way_to_settings():
    (fold,) = prepared(data__validation=0.4).folds
    assert len(fold.validation) == pytest.approx(0.4 * 344, abs=1)
    assert prepared(optimizer__type="sgd").config.optimizer.lr == 0.01
    assert prepared(optimizer__lr=0.5).config.optimizer.type_name() == "adamw"
    assert prepared(model__0__units=7).config.model[0].units == 7
    assert prepared(data__split="time", data__split_by="year").size == 1
    assert len(prepared(data__split="group", data__split_by="island").folds) == 3


def test_the_flip_trial_is_the_same_on_any_number_of_threads(monkeypatch):
    rng = np.random.default_rng(0)
    x, y = rng.integers(120, size=(200, 16, 16), dtype=np.uint8), np.arange(200) % 2
    x[y == 1, :4] += 20
    pilots = []
    monkeypatch.setattr("nntrain.recipes.flips._PILOT_STEPS", 10)
    monkeypatch.setattr(
        "nntrain.recipes.flips._is_harmless", lambda pilot, *_: pilots.append(pilot)
    )
    for threads in (1, 3):
        monkeypatch.setattr("nntrain.core.machine.available_cores", lambda n=threads: n)
        nntrain.train((x, y), settings={"training.epochs": 1}, save=False, threads=threads)
    one, three = pilots
    np.testing.assert_array_equal(weights_of(one), weights_of(three))
    np.testing.assert_array_equal(one.estimate(x), three.estimate(x))


def test_ignore_adds_to_the_configs_list():
    config = write("c.yaml", f"data: {{train: '{PENGUINS}', ignore: [sex]}}")
    assert Document.of(config, ignore=["year"]).validate().data.ignore == ("sex", "year")


def test_a_leaking_column_is_pointed_out(caplog):
    frame = pd.read_csv(PENGUINS)
    prepare(Document.of(frame.assign(code=frame.species.str[0]), target="species"))
    prepare(Document.of(frame.assign(kg=frame.body_mass_g / 1000), target="body_mass_g"))
    named = [message.split('"')[1] for message in caplog.messages if "gives away" in message]
    assert named == ["code", "kg"]


def test_numbers_whose_exact_values_matter_get_target_means():
    rng = np.random.default_rng(0)
    price, noise = rng.integers(300, size=(2, 3000))
    frame = pd.DataFrame({"price": price, "noise": noise, "y": rng.standard_normal(300)[price]})
    assert prepare(Document.of(frame, target="y")).encoders[0].lookups[:, 0].tolist() == [0]
    model = nntrain.train(frame, target="y", settings={"training.epochs": 2}, save=False)
    feed = {"price": price * 1.0, "noise": noise * 1.0}
    np.testing.assert_allclose(run_exported(model, feed), model.predict(frame), atol=1e-4)


def test_columns_may_be_called_x_and_y():
    frame = pd.DataFrame({"x": [1.5, 2, 3] * 9, "y": [0.5, 1] * 13 + [1], "t": [0, 1, 1] * 9})
    model = nntrain.train(frame, target="t", settings={"training.epochs": 1}, save=False)
    assert model.predict({"x": [1, 2, 3], "y": [0, 0, 0]}).shape == (3,)


def test_each_of_many_codes_gets_its_own_effect():
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(120, size=2500), rng.normal(0, 50, 120)
    frame = pd.DataFrame({"zip": [f"{500 + own:05}" for own in codes], "area": rng.random(2500)})
    frame["y"] = effects[codes] + 200 * frame.area + rng.normal(0, 10, 2500)
    model = nntrain.train(frame[:2000], target="y", save=False)
    assert np.sqrt(np.mean((model.predict(frame[2000:]) - frame.y[2000:]) ** 2)) < 12.5


@pytest.mark.parametrize(("shift", "least", "most"), [(1, 0.9, 1), (0, 0.3, 0.66)])
def test_far_more_columns_than_rows(shift, least, most, cli):
    """Columns that were chosen with the validation rows would score well even on noise."""
    x, y = np.random.default_rng(0).normal(size=(400, 1500)), np.arange(400) % 2
    x[:, :20] += shift * y[:, None]
    np.savez("train.npz", x=x[:100], y=y[:100])
    validation = cli("train", "train.npz", "--out", "run", "--json").json["validation"]
    assert least < validation["accuracy"] <= most
    assert least < np.mean(nntrain.load("run").predict(x[100:]) == y[100:]) <= most
    cli("export", "run", "--out", "m.onnx")
