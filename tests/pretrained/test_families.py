"""transformers_outputs.npz is made by: python benchmarks/pretrained.py PYTHON --record"""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from checkpoints import FAMILIES, checkpoint, inputs_for
from nntrain import InputError, Network
from nntrain.features.backbone import Backbone
from nntrain.layers import Pretrained
from nntrain.pretrained import Blueprint
from support import write

EXPECTED = np.load(Path(__file__).with_name("transformers_outputs.npz"))


def outputs(name, x, engine="numpy"):
    layer, weights = Blueprint(
        Pretrained(name=name, size=x.shape[1:3] if x.ndim > 2 else None)
    ).built(x.shape[1:])
    return Network(layer, x.shape[1:], engine=engine, weights=weights).forward(x)


@pytest.mark.parametrize("engine", ["numpy", "fast"])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_what_transformers_gives(family, engine):
    found = outputs(checkpoint(family), inputs_for(family), engine)
    np.testing.assert_allclose(found, EXPECTED[family], atol=5e-5)


def test_timms_names_for_a_resnet():
    def rename(tensors, config):
        for name in list(tensors):
            new = re.sub(r"encoder.stages.(\d).layers", lambda n: f"layer{int(n[1]) + 1}", name)
            new = re.sub(r"layer\.(\d)\.(\w)\w+", lambda n: f"{n[2]}~{int(n[1]) + 1}", new)
            new = re.sub(r"embedder.embedder.(\w)\w+", r"\1~1", new)
            new = new.replace("c~", "conv").replace("n~", "bn")
            new = new.replace("shortcut.convolution", "downsample.0")
            tensors[new.replace("shortcut.normalization", "downsample.1")] = tensors.pop(name)
        config.clear()
        config["architecture"] = "resnet18"

    found = outputs(checkpoint("resnet", change=rename), inputs_for("resnet"))
    np.testing.assert_allclose(found, EXPECTED["resnet"], atol=5e-5)


def test_half_precision_weights():
    def halve(tensors, config):
        tensors.update({name: own.astype(np.float16) for name, own in tensors.items()})

    found = outputs(checkpoint("bert", change=halve), inputs_for("bert"))
    np.testing.assert_allclose(found, EXPECTED["bert"], atol=0.01)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_text_has_the_same_features_in_any_company(threads):
    rng = np.random.default_rng(0)
    texts = [rng.integers(2, 50, length) for length in rng.integers(1, 41, 60)]
    layer, weights = Blueprint(Pretrained(name=checkpoint("bert"))).built((40,))
    together = Backbone(layer, (40,), weights, threads).encode(texts)
    for text, features in zip(texts[:8], together, strict=False):
        alone = Network(layer, text.shape, engine="numpy", weights=weights).forward(text[None])
        np.testing.assert_allclose(features, alone[0], atol=1e-5)


def test_features_are_remembered_for_the_same_weights_only(monkeypatch):
    def encoded(name):
        layer, weights = Blueprint(Pretrained(name=name)).built((9,))
        return Backbone(layer, (9,), weights).encode(inputs_for("bert"), remember=True)

    first = encoded(checkpoint("bert"))
    other = checkpoint("bert", "other", lambda t, _: t["bert.embeddings.LayerNorm.bias"].fill(1))
    assert not np.allclose(encoded(other), first, atol=0.01)
    monkeypatch.delattr(Backbone, "_room")
    np.testing.assert_array_equal(encoded("bert"), first)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t, c: t.pop("ln_f.bias"), 'lacks the tensor "ln_f.bias"'),
        (lambda t, c: t.add("h.1.ln_1.bias", 3), "has 3 values for a layer_norm's shift"),
        (lambda t, c: t.add("wte.weight", 5), "do not make a network of its family"),
        (lambda t, c: t["ln_f.bias"].fill(np.nan), '"ln_f.bias" holds values that are not finite'),
        (lambda t, c: c.pop("n_head"), 'config.json lacks "n_head"'),
        (lambda t, c: c.update(model_type="llama"), 'of the family "llama"'),
        (lambda t, c: c.update(activation_function="mish"), 'has the activation "mish"'),
        (lambda t, c: c.update(scale_attn_weights=False), "has scale_attn_weights"),
    ],
)
def test_a_faulty_checkpoint_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        outputs(checkpoint("gpt2", change=change), inputs_for("gpt2"))


@pytest.mark.parametrize("file", ["model.safetensors", "config.json"])
def test_a_file_that_is_cut_short(file):
    path = Path(checkpoint("gpt2"), file)
    write(path, path.read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{file}: is damaged or cut short"):
        outputs("gpt2", inputs_for("gpt2"))


def test_a_pickle_is_never_opened():
    Path(checkpoint("gpt2"), "model.safetensors").rename("gpt2/pytorch_model.bin")
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        outputs("gpt2", inputs_for("gpt2"))


def test_a_checkpoint_that_pools_its_first_token():
    name, x = checkpoint("bert"), inputs_for("bert")
    write("bert/1_Pooling/config.json", json.dumps({"pooling_mode_cls_token": True}))
    layer, weights = Blueprint(Pretrained(name=name)).built((9,))
    steps = layer.model_copy(update={"layers": layer.layers[:-2]})
    expected = Network(steps, (9,), engine="numpy", weights=weights).forward(x)[:, 0]
    np.testing.assert_allclose(outputs(name, x), expected, atol=1e-6)
