"""No test here depends on speed: a limit on trials ends the search, or estimates are made up."""

import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import yaml

import nntrain
from checkpoints import checkpoint
from nntrain.recipes import encoders
from nntrain.training.session import Session
from support import PENGUINS, blobs, config, reviews, save_bars, write

TABLE = "train", PENGUINS, "--target", "body_mass_g", "--epochs", 3
WRITTEN = f"""\
data: {{train: {PENGUINS}, target: species}}
model: [{{type: dense, units: 8}}, relu, dense]
training: {{epochs: 3, batch_size: 32}}
"""


@pytest.fixture(autouse=True)
def few_trials(monkeypatch):
    monkeypatch.setattr("nntrain.tuning.scheduling.MOST_TRIALS", 4)


def config_of(run):
    return yaml.safe_load(Path(run, "config.yaml").read_text())


def model_of(run):
    return Path(run, "model.safetensors").read_bytes()


def pretend_speed(monkeypatch, seconds_for_an_epoch):
    def seconds(experiment, *_):
        return seconds_for_an_epoch * experiment.config.training.epochs

    for module in ("planning", "scheduling"):
        monkeypatch.setattr(f"nntrain.tuning.{module}.training_seconds", seconds)


def test_the_config_lists_the_ensemble_and_repeats_it(cli):
    found = cli(*TABLE, "--minutes", 60, "--out", "run", "--json").json
    assert (found["trials"], found["epochs"]) == (4, 3)
    assert sum(own["weight"] for own in config_of("run")["ensemble"]) == pytest.approx(1, abs=1e-3)
    assert cli("eval", "run", "--json").json["rmse"] == pytest.approx(found["validation"]["rmse"])
    assert not Path("run/.trials").exists()
    cli("train", "run/config.yaml", "--out", "again")
    assert model_of("again") == model_of("run")
    assert cli("train", "--resume", "run", "--json").json["validation"] == found["validation"]


def test_a_written_stack_stays_as_it_is():
    model = nntrain.train(given := config(), minutes=60, save=False)
    alone = nntrain.train(given, save=False)
    assert {own.head.stack for own in model.members} == {alone.head.stack}
    x, y = blobs(seed=1)
    assert np.mean(model.predict(x) == y) > 0.9
    assert not Path("runs").exists()


def test_a_search_block_says_what_to_vary(cli):
    text = WRITTEN + "search: {optimizer.lr: [0.05]}"
    cli("train", write("c.yaml", text), "--minutes", 60, "--out", "run")
    assert config_of("run")["optimizer"]["lr"] == 0.05


def test_trials_that_diverge_are_passed_over(cli):
    text = WRITTEN + "loss: mse\noptimizer: sgd\nsearch: {optimizer.lr: [1e30]}"
    text = text.replace("species", "body_mass_g")
    assert "diverged" in cli("train", write("c.yaml", text), "--minutes", 60, "--out", "run").err
    assert "ensemble" not in config_of("run")


@pytest.mark.parametrize("stopped_trial", [0, 2])
def test_a_stop_keeps_the_best_model_and_resuming_gives_the_unbroken_one(
    cli, monkeypatch, stopped_trial
):
    arguments = "train", write("c.yaml", WRITTEN), "--minutes", 60, "--threads", 1
    whole = cli(*arguments, "--out", "whole")
    epoch_ended = Session.epoch_ended

    def stop(session, record):
        epoch_ended(session, record)
        if session.run.folder.name == (str(stopped_trial) if stopped_trial else "run"):
            session.stopping = True
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(Session, "epoch_ended", stop)
        stopped = cli(*arguments, "--out", "run", status=130)
    assert "--resume run" in stopped.err
    cli("predict", "run", PENGUINS)
    assert "stopped" in cli("runs", ".").out
    said = stopped.err + cli("train", "--resume", "run").err
    assert re.findall(r"After trial \d+", said) == re.findall(r"After trial \d+", whole.err)
    assert model_of("run") == model_of("whole")


def test_it_goes_on_after_a_kill(cli):
    command = [sys.executable, "-m", "nntrain", *TABLE, "--minutes", 60, "--out", "run"]
    process = subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL)
    while not Path("run/.trials/2").exists():
        assert process.poll() is None
        time.sleep(0.01)
    process.kill(), process.wait()
    cli("predict", "run", PENGUINS)
    assert cli("train", "--resume", "run", "--json").json["trials"] >= 4


def test_a_start_that_would_take_too_long_is_shortened(cli, monkeypatch):
    pretend_speed(monkeypatch, 1e4)
    said = cli("train", write("c.yaml", WRITTEN), "--minutes", 60, "--out", "run").err
    assert "To fit the time" in said
    assert config_of("run")["training"]["steps_per_epoch"] == 1


def test_one_fold_is_trained_if_all_would_be_cut_too_short(cli, monkeypatch):
    pretend_speed(monkeypatch, 1e4)
    cli(*TABLE, "--minutes", 60, "--out", "run")
    assert len(nntrain.load("run").members) == 1


def test_a_run_that_the_time_cuts_off_has_a_model_but_no_score(cli, monkeypatch):
    pretend_speed(monkeypatch, 0)
    monkeypatch.setattr("nntrain.tuning.timing.Clock.least", 1e-9)
    monkeypatch.setattr("nntrain.tuning.planning._TOO_SHORT_FOR_FOLDS", 0)
    result = cli(*TABLE, "--minutes", 1e-9, "--out", "run", "--threads", 1, "--json")
    assert "The time ran out" in result.err
    assert result.json["validation"] is None
    cli("predict", "run", PENGUINS)
    cli("train", "--resume", "run")
    assert len(nntrain.load("run").members) == 6


def test_the_first_trials_are_the_default_ensemble(cli):
    cli(*TABLE, "--minutes", 60, "--out", "timed"), cli(*TABLE, "--out", "plain")
    timed, plain = (nntrain.load(run).predict(PENGUINS) for run in ("timed", "plain"))
    assert np.allclose(timed, plain, rtol=1e-3)


@pytest.mark.parametrize(("seconds", "width"), [(1e4, 64), (0.4, 192)])
def test_a_language_model_is_sized_to_the_time(cli, monkeypatch, seconds, width):
    pretend_speed(monkeypatch, seconds)
    monkeypatch.setattr("nntrain.tuning.planning._MOST_LANGUAGE_EPOCHS", 1)
    monkeypatch.setattr("nntrain.recipes.language._LADDER", ((64, 1), (192, 1)))
    text = " ".join(np.random.default_rng(0).choice(["to", "be", "or", "not"], 1000))
    cli("train", write("book.txt", text), "--minutes", 60, "--out", "run")
    assert config_of("run")["model"][0]["units"] == width
    cli("generate", "run", "--length", 5)


@pytest.mark.parametrize("kind", ["text", "photos"])
def test_more_time_tries_a_larger_encoder(cli, monkeypatch, tiny_encoders, kind):
    names = ("bert", "roberta") if kind == "text" else ("dinov2", "vit")
    smaller, larger = (str(Path(checkpoint(name)).absolute()) for name in names)
    monkeypatch.setitem(encoders.LARGER, smaller, (larger, 2))
    monkeypatch.setattr("nntrain.recipes.photos._NEARLY_PERFECT", 0)
    monkeypatch.setattr("nntrain.recipes.photos.SIDE", 28)
    monkeypatch.setattr("nntrain.recipes.portfolio._LARGE_SIDE", 28)
    monkeypatch.setattr("nntrain.tuning.scheduling.MOST_TRIALS", 2)
    # Whatever their scores, the later features win.
    monkeypatch.setattr(
        "nntrain.training.selection.Selection._weights",
        lambda self, q: self._group_weights(q, self.groups[-1]),
    )
    save_bars("photos")
    reviews().to_csv("t.csv", index=False)
    data = ("t.csv", "--target", "y") if kind == "text" else ("photos",)
    cli("train", *data, "--epochs", 2, "--minutes", 60, "--out", "run")
    assert nntrain.load("run").features.backbones[0].layer.name == larger
    cli("eval", "run")
    cli("train", "run/config.yaml", "--out", "again")
    assert model_of("again") == model_of("run")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--minutes", 0), "above 0"),
        (("--minutes", "nan"), "above 0"),
        (("--minutes", 1, "--set", "data.validation=0"), "judge the trials"),
        (("--minutes", 1, "--set", "search={optimiser.lr: [1]}"), "cannot be searched"),
    ],
)
def test_what_cannot_work_is_refused_at_once(cli, arguments, message):
    assert message in cli("train", write("c.yaml", WRITTEN), *arguments, status=2).err
    assert not Path("runs").exists()
