"""Small data and configs that the tests share."""

from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnxruntime
import pandas as pd
from PIL import Image

import nntrain
from nntrain.config import Document
from nntrain.data.options import DataOptions
from nntrain.data.reading.sources import read_training
from nntrain.export import export
from nntrain.training.preparation import prepare

ROOT = Path(__file__).parent.parent
PENGUINS = ROOT / "data" / "penguins.csv"
SMALL_STACK = [{"type": "dense", "units": 16}, "relu", "dense"]

CUBE = """\
import numpy as np
from nntrain.layers import Layer

class Cube(Layer):
    def forward(self, x, y, own):
        np.power(x, 3, out=y)

    def backward(self, x, y, dy, dx, own):
        np.multiply(dy, 3 * x * x, out=dx)
"""


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def write_rows(name, header, rows):
    return write(name, "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")


def blobs(rows=200, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    return (3 * np.eye(classes, 5)[y] + rng.standard_normal((rows, 5))).astype(np.float32), y


def config(train=None, data=None, training=None, **sections):
    return {
        "data": {"train": blobs() if train is None else train, **(data or {})},
        "model": SMALL_STACK,
        "optimizer": {"lr": 0.01},
        "training": {"epochs": 5, "batch_size": 32, **(training or {})},
        **sections,
    }


def fit(*arguments, out=None, threads=None, plugins=(), engine="fast", **sections):
    given = config(*arguments, **sections)
    save = out is not None
    return nntrain.train(given, out=out, save=save, threads=threads, plugins=plugins, engine=engine)


def experiment_of(*arguments, **sections):
    return prepare(Document.of(config(*arguments, **sections)))


def read(source, target="y", **options):
    return read_training(DataOptions(train=source, target=target, **options))


@contextmanager
def sharing_all():
    """Share out even the smallest work."""
    with (
        patch("nntrain.engine.team.PRODUCTS_IN_A_SHARE", 1),
        patch("nntrain.network.buffers.PRODUCTS_WORTH_SHARING", 1),
    ):
        yield


def weights_of(model):
    return np.concatenate([member.network.arena.values for member in model.members])


def run_exported(model, feed):
    export(model, Path("model.onnx"))
    return onnxruntime.InferenceSession("model.onnx").run(None, feed)[0]


def reviews(rows=120, seed=0):
    """Only one word of each text tells its class."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % 2
    verdicts = [["bad", "awful", "poor"], ["good", "great", "fine"]]
    filling = ["the", "a", "food", "film", "was", "is", "very", "and"]
    texts = [
        " ".join(
            rng.permutation([*rng.choice(filling, rng.integers(4, 9)), rng.choice(verdicts[own])])
        )
        for own in y
    ]
    return pd.DataFrame({"review": texts, "y": np.array(["no", "yes"])[y]})


def save_bars(folder, count=60, seed=0):
    """Images in class folders, and a frame that lists them."""
    rng, rows = np.random.default_rng(seed), []
    for index in range(count):
        label, pixels = ["across", "upright"][index % 2], rng.integers(0, 60, (16, 16))
        pixels[:: rng.integers(3, 6)] += 190
        (path := Path(folder, label, f"{index}.png")).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((pixels.T if index % 2 else pixels).astype(np.uint8)).save(path)
        rows.append({"file": path.as_posix(), "y": label})
    return pd.DataFrame(rows)
