"""Columns of text, tags and images, from the file to predictions."""

import json
import re
import shutil
import zlib
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from sklearn.feature_extraction.text import TfidfVectorizer

import nntrain
from nntrain.data.formats.text import Tokenizer
from nntrain.features.ngrams import BUCKETS, Ngrams, ngrams
from support import experiment_of, read, reviews, save_bars, write_rows

TAGS = np.array(["attic", "bath", "deck", "gym", "lift", "pool", "sauna"])


def flats(rows=300, seed=0, spell=";".join):
    has = np.random.default_rng(seed).random((rows, len(TAGS))) < 0.4
    cells = [spell(TAGS[row].tolist()) for row in has]
    return pd.DataFrame({"extras": cells, "y": has @ np.linspace(10, 70, len(TAGS)) + 0.5})


def mixed(rows=120, seed=0):
    """The target needs each of the four columns."""
    parts = reviews(rows, seed), save_bars(f"bars{seed}", rows, seed), flats(rows, seed)
    texts, images, tags = (
        own.sample(frac=1, random_state=n, ignore_index=True) for n, own in enumerate(parts)
    )
    area = np.random.default_rng(seed).random(rows)
    y = 1.0 * (texts.y == "yes") + (images.y == "upright") + tags.extras.str.contains("gym") + area
    columns = {"review": texts.review, "file": images.file, "extras": tags.extras, "area": area}
    return pd.DataFrame(columns | {"y": y})


def test_kinds_are_recognised():
    frame = mixed().assign(city=["New York City", "San Luis Obispo", "Rio de Janeiro"] * 40)
    kinds = [column.kind for column in read(frame)[0].used]
    assert kinds == ["text", "image", "tags", "number", "category"]


@pytest.mark.parametrize(
    "spell",
    [
        "|".join,
        ", ".join,
        json.dumps,
        str,
        list,
        lambda tags: str(np.array(tags)),
        lambda tags: "; ".join(tags[::-1]).upper(),
    ],
)
def test_tags_are_the_same_however_they_are_written(spell):
    expected, found = (read(flats(spell=own))[1].contents["extras"] for own in (";".join, spell))
    assert list(found) == list(expected)


def test_each_tag_is_learned():
    model, test = nntrain.train(flats(600), target="y", save=False), flats(seed=1)
    assert np.sqrt(np.mean((model.predict(test) - test.y) ** 2)) < 0.1 * test.y.std()
    assert np.isfinite(model.predict([{"extras": "moat"}, {"extras": None}])).all()


def test_ngrams_are_what_the_docs_say():
    expected = ["hi", "!", "hi !", "\t h", "\thi", "\ti ", "\t hi", "\thi ", "\t hi "]
    assert ngrams("Hi!", 9) == [zlib.crc32(own.encode()) % BUCKETS for own in expected]


def test_the_weights_are_scikit_learns_tf_idf():
    texts = np.array(list(dict.fromkeys(reviews().review)), object)
    own = Ngrams.fitted("review", texts, None)
    peer = TfidfVectorizer(analyzer=lambda text: ngrams(text, own.length), binary=True, min_df=2)
    expected = peer.fit_transform(texts).toarray()[:, [peer.vocabulary_[h] for h in own.vocabulary]]
    np.testing.assert_allclose(own.values(own.read(texts, np.inf)), expected, atol=1e-3)


@given(st.lists(st.text(max_size=30), min_size=1, max_size=20))
def test_sparse_and_dense_ngrams_agree(texts):
    texts = np.array(texts, object)
    dense, sparse = (Ngrams.fitted("text", texts, first) for first in (None, 0))
    pairs, summed = sparse.values(sparse.read(texts, np.inf)), np.zeros((len(texts), *dense.shape))
    np.add.at(summed, (np.arange(len(texts))[:, None], pairs[:, ::2].astype(int)), pairs[:, 1::2])
    np.testing.assert_allclose(summed, dense.values(dense.read(texts, np.inf)), atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "notice"),
    [({}, "could not be downloaded"), ({"data.pretrained": False}, "data.pretrained is false")],
)
def test_text_is_learned_without_an_encoder(settings, notice, caplog):
    model = nntrain.train(reviews(), target="y", settings=settings, save=False)
    assert notice in caplog.text
    assert "n-grams alone" in caplog.text
    assert np.mean(model.predict(test := reviews(seed=1)) == test.y) > 0.95


def test_a_language_without_spaces():
    rng = np.random.default_rng(0)
    letters = np.array(list("今天这个电影的故事和演员真是非常"))
    texts = [
        "".join([*rng.choice(letters, 8), "好差"[n % 2], *rng.choice(letters, 4)])
        for n in range(300)
    ]
    frame = pd.DataFrame({"text": texts, "y": np.arange(300) % 2})
    model = nntrain.train(frame[:200], target="y", save=False)
    assert np.mean(model.predict(frame[200:]) == frame.y[200:]) > 0.9


def test_empty_and_enormous_texts(tiny_encoders):
    frame = reviews()
    frame.loc[:2, "review"] = ["", None, "good " * 400_000]
    frame.to_csv("t.csv", index=False)
    model = nntrain.train("t.csv", target="y", save=False)
    assert model.features.backbones
    texts = ["", None, " ", "great " * 1_000_000, "x" * 1_000_000]
    found = model.predict_proba([{"review": text} for text in texts])
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found[:2], found[1:3], atol=1e-6)
    assert found[3, 1] > 0.5


def test_one_model_learns_from_every_kind(cli):
    mixed(400).to_csv("t.csv", index=False)
    mixed(seed=1).to_csv("test.csv", index=False)
    quick = "--epochs", 15, "--set", "training.folds=2", "--set", "data.image_size=8"
    cli("train", "t.csv", "--target", "y", "--out", "run", *quick)
    result = cli("eval", "run", "test.csv", "--importance", "--json").json
    assert result["rmse"] < 0.27  # Without the least of the columns, it would be 0.29.
    assert {entry["column"] for entry in result["importance"]} == {
        "review",
        "file",
        "extras",
        "area",
    }
    cli("export", "run", "--out", "m.onnx")


def test_a_mixed_table_with_encoders_through_every_command(tiny_encoders, cli):
    frame = mixed()
    frame.loc[0, "file"], frame.loc[1, "review"] = "", "<script>alert(1)</script> is a good film"
    frame.loc[1, "y"] = 9
    frame.to_csv("t.csv", index=False)
    cli("init", "t.csv", "--target", "y", "--out", "c.yaml")
    assert cli("gradcheck", "c.yaml", "--json").json["passed"]
    cli("tune", "c.yaml", "--trials", 2, "--out", "study")
    cli("train", "c.yaml", "--out", "run")
    cli("train", "t.csv", "--init-from", "run", "--target", "y", "--out", "further")
    assert len(cli("summary", "further", "--json").json["encoders"]) == 2
    cli("report", "run")
    page = Path("report.html").read_text("utf-8")
    assert "&lt;script&gt;alert(1)" in page
    assert "<script>alert(1)" not in page
    for folder in "bert", "dinov2":
        shutil.rmtree(folder)
    cli("export", "run", "--out", "m.onnx")
    assert len(cli("predict", "run", "t.csv").out.splitlines()) == len(frame) + 1


def test_a_caller_can_make_the_exported_inputs_for_text(tiny_encoders, cli):
    model = nntrain.train(reviews(), target="y", out="run")
    cli("export", "run", "--out", "m.onnx")
    session, text = onnxruntime.InferenceSession("m.onnx"), "The food was NOT good!"
    metadata = session.get_modelmeta().custom_metadata_map
    lengths = {own.name: own.shape[1] for own in session.get_inputs()}
    tokenizer = Tokenizer(definition=metadata["review (tokenizer)"])
    (tokens,) = tokenizer.encode_each([text], lengths["review (tokens)"])
    rows = {
        "review (tokens)": (tokens, int(metadata["review (padding)"])),
        "review (ngrams)": (ngrams(text, lengths["review (ngrams)"]), -1),
    }
    feed = {n: np.array([row + [pad] * (lengths[n] - len(row))]) for n, (row, pad) in rows.items()}
    expected = model.predict_proba([{"review": text}])
    np.testing.assert_allclose(session.run(None, feed)[0], expected, atol=1e-5)


def test_a_missing_image_is_named_with_its_line(cli):
    save_bars("bars").to_csv("t.csv", index=False)
    cli("train", "t.csv", "--target", "y", "--out", "run", "--set", "training.epochs=1")
    Path("bars/across/4.png").unlink()
    for command in (
        ["train", "t.csv", "--target", "y"],
        ["predict", "run", "t.csv", "--out", "p.csv"],
    ):
        message = " ".join(cli(*command, status=2).err.split())
        assert re.search("t.csv:6.*4.png.*no such file", message)
    assert not Path("p.csv").exists()


@pytest.mark.parametrize("other", [0, np.linspace(0, 1, 480)])
def test_copies_of_a_text_are_never_scored_by_a_member_that_saw_them(other, cli):
    frame = reviews().assign(y=np.random.default_rng(0).choice(["a", "b"], 120))
    frame = pd.concat([frame, frame.assign(review="RT " + frame.review.str.upper() + "!")] * 2)
    frame.assign(other=other).to_csv("t.csv", index=False)
    cli("train", "t.csv", "--target", "y", "--out", "run")
    assert cli("eval", "run", "--json").json["accuracy"] < 0.7


def test_a_folder_gets_the_encoder_only_if_that_is_better(tiny_encoders, monkeypatch, caplog):
    save_bars("bars")
    monkeypatch.setattr("nntrain.recipes.photos._Probe.right_answers", lambda *_: np.ones(60, bool))
    assert nntrain.train("bars", save=False).features.backbones
    monkeypatch.setattr(
        "nntrain.recipes.photos._Probe.right_answers", lambda *_: np.zeros(60, bool)
    )
    assert not nntrain.train("bars", save=False).features.backbones
    assert "learned from scratch" in caplog.text


def test_text_that_says_nothing_does_not_harm_a_table(cli):
    x = np.random.default_rng(0).uniform(-2, 2, (600, 2))
    frame = reviews(600).assign(a=x[:, 0], b=x[:, 1], y=np.sin(2 * x[:, 0]) * x[:, 1])
    frame.to_csv("t.csv", index=False)
    assert 'better without "review"' in cli("train", "t.csv", "--target", "y", "--out", "run").err
    cli("train", "--resume", "run")
    plain = nntrain.train("t.csv", target="y", ignore="review", save=False)
    rows = frame.drop(columns="review")
    np.testing.assert_array_equal(nntrain.load("run").predict(rows), plain.predict(rows))
    kept = nntrain.train("t.csv", target="y", settings={"data.columns.review": "text"}, save=False)
    assert kept.features.blocks


def test_pilots_share_the_rows_of_a_validation_file():
    frame = reviews(300).assign(a=np.random.default_rng(0).random(300))
    frame.loc[200:210, "a"] = frame.a[:11].to_numpy()  # Without the text, these are copies.
    frame[200:].to_csv("v.csv", index=False)
    model = nntrain.train(
        frame[:200], target="y", settings={"data.validation": "v.csv"}, save=False
    )
    assert np.mean(model.predict(frame[200:]) == frame.y[200:]) > 0.9


def test_a_saved_model_keeps_its_encoder(tiny_encoders):
    nntrain.train(reviews(), target="y", out="run")
    settings = {"training.init_from": "run", "data.encoders.review": "distilbert"}
    with pytest.raises(nntrain.InputError, match="is not the saved model's"):
        nntrain.train(reviews(), target="y", settings=settings, save=False)


def test_resized_and_mirrored_photos_share_a_fold():
    rng = np.random.default_rng(0)
    for index in range(12):
        photo = Image.fromarray(rng.integers(256, size=(5, 5, 3), dtype=np.uint8)).resize((90, 70))
        Path(f"photos/{index % 2}").mkdir(parents=True, exist_ok=True)
        for name, own in enumerate([photo, photo.resize((45, 35)), ImageOps.mirror(photo)]):
            own.save(f"photos/{index % 2}/{index:02}-{name}.jpg")
    groups = experiment_of("photos", model=["flatten", "dense"]).data.train.groups.reshape(12, 3)
    assert (groups == groups[:, :1]).all()
    assert len(np.unique(groups)) == 12


def test_ids_and_lost_images_are_not_inputs():
    numbers = range(1000, 1120)
    ids = {
        "ref": [f"Support ticket number {n}" for n in numbers],
        "photo": [f"{n}.jpg" for n in numbers],
    }
    assert [column.name for column in read(reviews().assign(**ids))[0].used] == ["review"]


def test_later_rows_in_other_forms(cli):
    model = nntrain.train(flats(), target="y", settings={"training.epochs": 2}, save=False)
    assert len(set(model.predict(["gym;pool", "pool|gym", "Gym, pool"]).round(3))) == 1
    model = nntrain.train(reviews(), target="y", out="run")
    texts = ["great; very good", "bad; very poor"]
    assert list(model.predict(texts)) == list(model.predict(pd.Series(texts))) == ["yes", "no"]
    assert (
        len(cli("predict", "run", write_rows("t.csv", "review", zip(texts))).out.splitlines()) == 3
    )
