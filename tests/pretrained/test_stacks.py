"""Every command, on a stack that begins with `pretrained`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from safetensors.numpy import load_file

import nntrain
from checkpoints import VOCABULARY, checkpoint
from nntrain.config import Document
from nntrain.layers import Pretrained
from nntrain.pretrained import Blueprint
from nntrain.training.preparation import prepare
from support import reviews, save_bars, write


def configured(family, training=None, **options):
    """Write a config for the family, with data that suits it. Return the data's path."""
    if family == "gpt2":
        data = {"train": str(write("t.txt", "\n".join(reviews(300).review))), "context": 16}
    elif family == "bert":
        reviews().to_csv("t.csv", index=False)
        data = {"train": "t.csv", "target": "y"}
    else:
        save_bars("bars")
        data, options = {"train": "bars"}, {"size": 28} | options
    model = [{"type": "pretrained", "name": checkpoint(family), **options}]
    model += [] if family == "gpt2" else ["dense"]
    training = {"epochs": 12} | (training or {})
    sections = {"data": data, "model": model, "optimizer": {"lr": 0.03}, "training": training}
    write("c.yaml", yaml.dump(sections))
    return data["train"]


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("dinov2", {}),
        ("resnet", {"frozen": False}),
        ("bert", {}),
        ("bert", {"frozen": False, "rate": 0.3}),
        ("gpt2", {"unfreeze": 1}),
    ],
)
def test_every_command(family, options, cli):
    data = configured(family, **options)
    assert cli("summary", "c.yaml", "--json").json["parameters"] > 5_000
    assert cli("gradcheck", "c.yaml", "--json").json["passed"]
    assert cli("profile", "c.yaml", "--json").json["parts"]
    cli("train", "c.yaml", "--out", "run")
    scores = cli("eval", "run", "--json").json
    cli("report", "run")
    shutil.rmtree(family)
    shutil.copy("run/model.safetensors", "alone.safetensors")
    assert cli("summary", "alone.safetensors", "--json").json["parameters"] > 5_000
    assert cli("eval", "alone.safetensors", data, "--json").json["rows"] > scores["rows"]
    cli("export", "alone.safetensors", "--out", "m.onnx")
    if options.get("frozen") is False:
        assert scores["accuracy"] > 0.9


def test_members_share_one_copy_of_a_frozen_network():
    configured("bert", {"folds": 4})
    nntrain.train("c.yaml", out="run")
    saved = load_file("run/model.safetensors")
    assert sum(own.shape == (len(VOCABULARY), 16) for own in saved.values()) == 1


def test_only_the_last_blocks_are_fine_tuned_and_gently():
    configured("bert", {"epochs": 1, "batch_size": 200}, unfreeze=1)
    settings = {"schedule": "constant", "optimizer.lr": 0.1}
    arena = nntrain.train("c.yaml", settings=settings, save=False).members[0].network.arena
    _, before = Blueprint(Pretrained(name="bert")).built((40,))
    after = arena.named(arena.values)
    moved = {name: np.abs(after[name] - own).max() for name, own in before.items()}
    assert {name.split(".")[1] for name, by in moved.items() if by} == {"4"}
    assert max(moved.values()) == pytest.approx(0.1 * 0.02, rel=0.01)


def test_a_frozen_run_goes_on_to_fine_tuning():
    configured("bert")
    frozen = nntrain.train("c.yaml", out="frozen")
    settings = {"training.init_from": "frozen", "model.0.frozen": False, "optimizer.lr": 1e-9}
    tuned, rows = nntrain.train("c.yaml", settings=settings, save=False), reviews(seed=1)
    assert not tuned.features.backbones
    np.testing.assert_allclose(tuned.predict_proba(rows), frozen.predict_proba(rows), atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"unfreeze": 1}])
def test_resuming_needs_the_same_weights(options, cli):
    configured("bert", **options)
    cli("train", "c.yaml", "--out", "run")
    cli("train", "--resume", "run")
    checkpoint("bert", change=lambda t, _: t["bert.embeddings.LayerNorm.bias"].fill(1))
    assert "weights have changed" in cli("train", "--resume", "run", status=2).err


def test_gpt2_writes_as_it_is_and_learns_further(cli):
    configured("gpt2", frozen=False, rate=0.3)
    layer, weights = Blueprint(Pretrained(name="gpt2")).built((2,))
    tokens = np.array([[VOCABULARY.index("the"), VOCABULARY.index("film")]])
    likeliest = nntrain.Network(layer, (2,), weights=weights).forward(tokens)[0, -1].argmax()
    arguments = "--prompt", "the film", "--temperature", 0
    written = cli("generate", "gpt2", *arguments, "--length", 1).out
    assert written.removeprefix("the film").strip() == VOCABULARY[likeliest].removeprefix("##")
    cli("train", "c.yaml", "--out", "run")
    words = cli("generate", "run", *arguments, "--length", 50).out.split()
    assert set(words) <= set(" ".join(reviews().review).split())


def test_a_mistyped_run_is_not_looked_for_on_the_hub(cli):
    assert "download" not in cli("generate", "runs/typo", status=2).err
    assert "could not be downloaded" in " ".join(cli("generate", "own/gpt", status=2).err.split())
    assert "is an encoder" in cli("generate", checkpoint("bert"), status=2).err


@pytest.mark.parametrize(
    ("family", "change", "message"),
    [
        ("bert", {"model.0.size": 500}, "tokens from 3 to 40"),
        ("bert", {"model.0.unfreeze": 3}, "more than its 2 blocks"),
        ("bert", {"model.0.name": "./nowhere"}, "no such folder"),
        ("dinov2", {"model.0.size": 30}, "multiple of its patches"),
        ("gpt2", {}, "nothing to train"),
        ("gpt2", {"data.context": 64}, "past the 40 tokens"),
    ],
)
def test_mistakes_are_named(family, change, message):
    configured(family)
    with pytest.raises(nntrain.InputError, match=message):
        nntrain.train("c.yaml", settings=change, save=False)


def test_an_encoder_for_the_wrong_kind_of_data():
    configured("bert")
    with pytest.raises(nntrain.InputError, match="needs a folder or an array of images"):
        nntrain.train("c.yaml", settings={"model.0.name": checkpoint("vit")}, save=False)


def test_a_folder_is_found_from_the_config_and_not_from_the_working_folder(monkeypatch):
    configured("bert")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert nntrain.train("../c.yaml", save=False).features.backbones


def test_fine_tuned_features_are_not_taken_for_published_ones():
    configured("bert")
    nntrain.train("c.yaml", settings={"model.0.frozen": False, "model.0.rate": 0.3}, out="tuned")
    for settings in [], [("training.init_from", "tuned")], []:
        data = prepare(Document.of("c.yaml", settings)).data
        afresh = data.features.applied(data.schema, data.original.train)
        np.testing.assert_allclose(data.train.x, afresh.x, atol=1e-5)


@pytest.mark.parametrize("family", ["dinov2", "bert"])
def test_workers_and_later_runs_need_no_checkpoint(family):
    data = configured(family)
    experiment = prepare(Document.of("c.yaml"))
    nntrain.train("c.yaml", out="run")
    shutil.rmtree(family)
    job = Document(experiment.config.model_dump(mode="json"))
    assert prepare(job, data=experiment.data).data.train is experiment.data.train
    assert nntrain.train(data, settings={"training.init_from": "run"}, save=False).features


def test_two_text_columns_are_read_at_the_recorded_size(monkeypatch):
    monkeypatch.setattr("checkpoints.STEPS", 200)
    configured("bert")
    frame = reviews().assign(title=reviews(seed=1).review)
    frame.assign(review="the film was " * 30 + frame.review).to_csv("t.csv", index=False)
    experiment = prepare(Document.of("c.yaml"))
    lengths = {block.extractor.length for block in experiment.data.features.blocks}
    assert lengths == {experiment.config.model[0].size}


def test_a_photo_run_finds_its_folds_again(tiny_encoders):
    """These images are copies only when they are small."""
    rng = np.random.default_rng(0)
    for index in range(20):
        pixels = rng.integers(20, 230, (170, 170), np.uint8)
        Path(f"photos/{index % 2}").mkdir(parents=True, exist_ok=True)
        for name in "ab":
            pixels[80, 80] += 1
            Image.fromarray(pixels).save(f"photos/{index % 2}/{index}{name}.png")
    first = prepare(Document.of("photos"), shapes_only=True)
    again = prepare(Document(first.config.model_dump(mode="json")), shapes_only=True)
    np.testing.assert_array_equal(again.folds[0].validation, first.folds[0].validation)
