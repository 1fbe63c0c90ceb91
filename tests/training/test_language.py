import gzip
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

import nntrain
from nntrain.config import Document
from nntrain.data.copies import copied_windows
from nntrain.data.dataset import Text
from nntrain.data.splits import split_text
from nntrain.layers import Layer
from nntrain.layers.softmax import log_softmax
from nntrain.model.generation import Sampling
from nntrain.network.continuing import CachedContinuation, Continuation, continuation_of
from nntrain.tasks import Decision
from nntrain.training.preparation import prepare
from support import ROOT, run_exported, weights_of, write

WORDS = ["the cat sat", "a dog ran", "one héron flew", "my fox hid"]
EMBEDDING = {"type": "embedding", "units": 16}
ATTENTION = {"type": "attention", "heads": 2, "causal": True}
STACKS = {
    "learned": [EMBEDDING, "positions", {"type": "residual", "layers": ["layer_norm", ATTENTION]}],
    "rotary": [EMBEDDING, {"type": "repeat", "times": 2, "layers": [ATTENTION | {"rotary": True}]}],
    "lstm": [EMBEDDING, {"type": "lstm", "units": 24, "output": "all"}],
    "gru": [
        EMBEDDING,
        {"type": "concat", "branches": [[], {"type": "gru", "units": 9, "output": "all"}]},
    ],
}


def prose(lines=400, seed=0):
    rng = np.random.default_rng(seed)
    return "".join(f"{WORDS[k]} {rng.integers(10)}\n" for k in rng.integers(4, size=lines))


def language(stack=STACKS["lstm"], epochs=2, **data):
    if "train" not in data:
        data["train"] = write("book.txt", prose())
    return {
        "data": {"context": 12, **data},
        "model": [*stack, "dense", "softmax"],
        "optimizer": "muon",
        "training": {"epochs": epochs, "batch_size": 8},
    }


def test_a_text_alone_trains_scores_writes_and_reports(cli):
    write("book.txt", prose())
    write("later.txt", later := prose(30, seed=1))
    assert "nntrain generate" in cli("train", "book.txt", "--epochs", 6, "--test", "later.txt").out
    scores = cli("eval", "--json").json
    assert scores["rows"] == len(later) - 1
    assert 0.2 < scores["log_loss"] < 0.6 < scores["baseline"]["log_loss"]  # At best about 0.26.
    assert scores["perplexity"] == pytest.approx(np.exp(scores["log_loss"]))
    written = cli("generate", "--prompt", "one h", "--length", 90, "--top-k", 1).out
    assert written.startswith("one héron flew ")
    assert len(written) == 95
    assert cli("generate", "--seed", 1).out == cli("generate", "--seed", 1).out
    assert cli("generate", "--seed", 1).out != cli("generate", "--seed", 2).out
    assert '"Z"' in cli("generate", "--prompt", "Z", status=2).err
    assert "generate" in cli("predict", "runs/book-1", "book.txt", status=2).err
    assert "config.yaml" in cli("profile", "runs/book-1", status=2).err
    cli("report", "runs/book-1")
    page = Path("report.html").read_text("utf-8")
    assert "A sample at temperature" in page
    assert "Attention in layer" in page


def test_the_score_is_that_of_a_loop_over_the_text(cli):
    model = nntrain.train(language(), out="run")
    tokens = model.schema.vocabulary.encode(later := prose(9, seed=3))
    network, losses = model.members[0].network, []
    for start in range(0, len(tokens) - 1, 12):
        logits = network.forward(np.resize(tokens[start : start + 12], (1, 12)))[0]
        losses += [-log_softmax(logits)[t, k] for t, k in enumerate(tokens[start + 1 : start + 13])]
    found = cli("eval", "run", write("later.txt", later), "--json").json
    assert found["log_loss"] == pytest.approx(np.mean(losses), rel=1e-5)
    x = tokens[:24].reshape(2, 12).astype(np.int64)
    assert np.allclose(
        run_exported(model, {"tokens": x}).reshape(24, -1), model.estimate(x), atol=1e-5
    )


@pytest.mark.parametrize("engine", ["fast", "numpy"])
@pytest.mark.parametrize("name", STACKS)
def test_the_cache_gives_the_logits_of_the_whole_pass(name, engine):
    model = nntrain.train(language(STACKS[name], 1), save=False, engine=engine)
    network = model.members[0].network
    cached, plain = continuation_of(network, 20), Continuation(network)
    assert isinstance(cached, CachedContinuation)
    rng = np.random.default_rng(0)
    for count in [3, *[1] * 30, 40, 1, 5, 1]:
        tokens = rng.integers(20, size=count).tolist()
        assert np.allclose(cached.extend(tokens), plain.extend(tokens), atol=1e-4)


class Shift(Layer):
    by: int = 1

    def forward(self, x, y, own):
        y[...] = x + np.where(self.inside(x), np.roll(x, self.by, 1), 0)

    def backward(self, x, y, dy, dx, own):
        dx[...] = dy + np.roll(np.where(self.inside(x), dy, 0), -self.by, 1)

    def inside(self, x):
        source = np.arange(x.shape[1])[:, None] - self.by
        return (source >= 0) & (source < x.shape[1])


def test_a_layer_of_ones_own_that_looks_back_generates_without_a_cache():
    model = nntrain.train(language([EMBEDDING, "shift"]), save=False, plugins=[Shift])
    assert type(continuation_of(model.members[0].network, 20)) is Continuation
    assert len(model.generate("a", 30)) == 31


@pytest.mark.parametrize(
    "layer",
    [
        {"type": "attention", "output_init": "zeros"},
        {"type": "conv1d", "filters": 4},
        {"type": "gru", "units": 4, "output": "all", "direction": "both"},
        {"type": "batch_norm"},
        {"type": "shift", "by": -1},
    ],
    ids=lambda layer: layer["type"],
)
def test_a_stack_that_sees_ahead_is_refused(layer):
    stack = [EMBEDDING, ATTENTION, {"type": "residual", "layers": ["dropout", layer]}]
    with pytest.raises(nntrain.InputError, match=r"model\[2\].layers\[1\] \w+ lets a step see"):
        prepare(Document.of(language(stack)), (Shift,))


@given(st.integers(40, 400), st.integers(1, 9), st.floats(0.01, 0.9), st.integers(0, 99))
def test_no_training_window_reaches_a_validation_target(length, context, share, seed):
    text = Text.of(np.arange(length), context)
    fold = split_text(text, share, 1)
    rows = text.batch_order(fold.train, np.random.default_rng(seed))
    assert text.for_batches.y[rows].max() < text.y[fold.validation].min()
    assert np.array_equal(text.for_batches.x[rows] + 1, text.for_batches.y[rows])


def test_repeated_text_never_validates():
    once = np.random.default_rng(0).integers(30, size=40_003).astype(np.uint8)
    starts = np.arange(len(text := Text.of(np.r_[once, once[500:]], 16))) * 16
    assert np.array_equal(copied_windows(text, 100), starts >= len(once))
    write("twice.txt", 2 * (book := "".join(chr(97 + k) for k in once[:3001] % 26)))
    (fold,) = prepare(Document.of(language(train="twice.txt"))).folds
    assert fold.train.max() < fold.validation.min() <= fold.validation.max() <= len(book) / 12


def test_the_same_text_saved_in_other_ways_gives_the_same_model():
    book, expected = prose(), weights_of(nntrain.train(language(epochs=1), save=False))
    for data in (
        {"train": write("crlf.TXT", book.replace("\n", "\r\n").encode("utf-8-sig"))},
        {"train": write("book.txt.gz", gzip.compress(book.encode()))},
        {"train": write("accents.txt", book.replace("é", "e\u0301"))},
        {"train": write("old.txt", book.encode("cp1252")), "encoding": "cp1252"},
    ):
        assert np.array_equal(
            weights_of(nntrain.train(language(epochs=1, **data), save=False)), expected
        )
    with pytest.raises(nntrain.InputError, match=r"data\.encoding"):
        nntrain.train(language(train="old.txt"), save=False)


def test_a_large_text_is_mapped():
    expected = prepare(Document.of(language())).data.train.tokens
    for _ in ("written", "found again"):
        tokens = prepare(Document.of(language(memory_mb=0))).data.train.tokens
        assert np.array_equal(tokens, expected)
        assert not tokens.flags.writeable
    assert nntrain.train(language(memory_mb=0), save=False).generate("a", 1)


def test_a_tokenizer_is_kept_in_the_model():
    symbols = [f"<0x{byte:02X}>" for byte in range(256)] + [*"onehfl", "on", "one", "fl"]
    merges = [("o", "n"), ("on", "e"), ("f", "l")]
    vocabulary = {symbol: index for index, symbol in enumerate(symbols)}
    library = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges, byte_fallback=True))
    library.decoder = tokenizers.decoders.ByteFallback()
    library.truncation = tokenizers.Truncation(8)
    library.save("tokenizer.json")
    nntrain.train(language(epochs=8, tokenizer="tokenizer.json"), out="run")
    Path("tokenizer.json").unlink()
    model = nntrain.load("run")
    assert model.task.width == len(symbols)
    assert model.generate("€\none", 12, temperature=0).startswith("€\none héron flew")


def test_training_goes_on_from_a_saved_model_with_its_alphabet(cli, caplog):
    first = nntrain.train(language(), out="run")
    write("more.txt", prose(seed=5) + "Z")
    cli("train", "more.txt", "--init-from", "run", "--epochs", 1, "--out", "next")
    assert nntrain.load("next").schema.vocabulary == first.schema.vocabulary
    assert "not in the model's alphabet" in caplog.text
    assert "alphabet" in cli("eval", "run", write("other.txt", "ПРИВЕТ a"), status=2).err


def test_tokens_are_drawn_with_their_probabilities():
    rng, logits = np.random.default_rng(0), np.log([0.1, 0.2, 0.3, 0.4])
    for temperature, top_k, shares in (
        (1, None, [0.1, 0.2, 0.3, 0.4]),
        (0.5, 3, [0, 4 / 29, 9 / 29, 16 / 29]),
        (0, None, [0, 0, 0, 1]),
    ):
        draws = [Sampling(1, temperature, top_k, 0).draw(logits, rng) for _ in range(5000)]
        assert np.allclose(np.bincount(draws) / 5000, shares, atol=0.025)


def test_the_example_transformer_learns_to_add():
    model = nntrain.train(ROOT / "configs" / "transformer.yaml", save=False)
    unseen = (ROOT / "data" / "sums.txt").read_text().splitlines(keepends=True)[-50:]
    prompts = ["\n" + line[: line.index("=") + 1] for line in unseen]
    answers = [model.generate(prompt, 4, temperature=0)[1:] for prompt in prompts]
    assert sum(map(str.startswith, answers, unseen, strict=True)) >= 45


@pytest.mark.parametrize("unknown", [None, "<unk>"])
def test_a_tokenizer_that_lacks_the_texts_letters_is_refused(unknown):
    vocabulary = {symbol: index for index, symbol in enumerate(["<unk>", *"0123456789 "])}
    tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], unk_token=unknown)).save("t.json")
    with pytest.raises(nntrain.InputError, match="has no tokens for"):
        nntrain.train(language(tokenizer="t.json"), save=False)


def test_generating_follows_a_fitted_temperature():
    model = nntrain.train(language(), save=False)
    cold = replace(model, decision=Decision(temperature=0.25))
    assert cold.generate("a", 80, 1, seed=0) == model.generate("a", 80, 0.25, seed=0)


def test_tuning_keeps_the_width_of_the_shortcuts(cli):
    write("book.txt", prose(100))
    found = cli("tune", "book.txt", "--trials", 4, "--set", "training.epochs=1", "--json").json
    assert all(trial["state"] != "failed" for trial in found["trials"])
