"""Damaged files get a clean refusal or a right answer, within a cap on memory and time."""

import faulthandler
import gzip
import json
import struct
import tracemalloc
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import nntrain
from nntrain import InputError
from nntrain.config import Document
from nntrain.core import tensorfile
from nntrain.training.preparation import prepare
from support import PENGUINS, ROOT, blobs, fit, read, write

SAVED = ROOT / "tests" / "saved" / "format-1"
SCRAPS = [
    b"\xff\xff\xff\x7f",
    b"\0",
    b"9" * 12,
    b"[",
    b"{",
    b"-",
    b"\n",
    b"*a",
    b": ",
    b'"',
    b"null",
    b",",
    b"1e999",
]
edits = st.lists(
    st.tuples(
        st.floats(0, 1).map(lambda share: share**2),  # Headers come first, and matter most.
        st.sampled_from([0, 1, 1, 4, 10**9]),
        st.sampled_from(SCRAPS) | st.binary(max_size=2),
    ),
    min_size=1,
    max_size=3,
)
thorough = settings(max_examples=200)


def damaged(content, edits):
    for share, length, scrap in edits:
        at = int(share * len(content))
        content = content[:at] + scrap + content[at + length :]
    return content


@contextmanager
def refused_or_right():
    faulthandler.dump_traceback_later(120, exit=True, file=2)
    tracemalloc.start()
    try:
        with suppress(InputError):
            yield
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()
        faulthandler.cancel_dump_traceback_later()


@thorough
@given(edits, st.sampled_from(["cnn", "regression"]))
def test_configs(edits, name):
    lines = (ROOT / "configs" / f"{name}.yaml").read_text().splitlines()
    text = "\n".join(line.partition("#")[0].rstrip() for line in lines)
    write(
        "data/digits.train.csv",
        "".join((ROOT / "data/digits.train.csv").read_text().splitlines(True)[:30]),
    )
    write("data/digits.test.csv", ""), write("data/penguins.csv", PENGUINS.read_bytes())
    path = write(
        "configs/c.yaml", damaged(text.encode(), [(share**0.5, *rest) for share, *rest in edits])
    )
    with refused_or_right():
        assert prepare(Document.of(path)).plan.parameter_count() > 0


@thorough
@given(edits, st.sampled_from(["d.npz", "x.idx.gz", "x.idx", "x.npy"]))
def test_arrays(edits, name):
    x, y = np.arange(60, dtype=np.uint8).reshape(10, 2, 3), np.arange(10) % 2
    idx = struct.pack(">HBB3I", 0, 8, 3, *x.shape) + x.tobytes()
    np.savez_compressed("d.npz", x=x, y=y), np.save("x.npy", x), np.save("y.npy", y)
    write("x.idx", idx), write("x.idx.gz", gzip.compress(idx, mtime=0))
    write(name, damaged(Path(name).read_bytes(), edits))
    with refused_or_right():
        _, data = read(name if name == "d.npz" else (name, "y.npy"), None)
        assert (len(data), data.x.size) == (10, 60)
        if name.endswith("z"):  # Only these have checksums.
            np.testing.assert_array_equal(data.x, x)


@thorough
@given(edits)
def test_tables(edits):
    with refused_or_right():
        schema, data = read(write("t.csv", damaged(PENGUINS.read_bytes()[:9000], edits)), "species")
        assert data.x.shape == (len(data.y), len(schema.used))


@thorough
@given(edits)
def test_models(edits):
    path = SAVED / "table" / "model.safetensors"
    write("m.safetensors", damaged(path.read_bytes(), edits))
    with refused_or_right():
        model = nntrain.load("m.safetensors")
        np.testing.assert_array_equal(
            model.predict_proba(PENGUINS), nntrain.load(path).predict_proba(PENGUINS)
        )


def test_foreign_newer_and_forged_files_are_refused_by_name(monkeypatch):
    fit(PENGUINS, {"target": "species"}, out="run")
    with tensorfile.reading(Path("run/model.safetensors"), "model") as (description, tensors):
        pass
    safetensors.numpy.save_file({"w": blobs()[0]}, "foreign.safetensors")
    huge = json.loads(json.dumps(description).replace('"units": 16', '"units": 100000000'))
    tensorfile.write(Path("huge.safetensors"), "model", huge, tensors)
    wild = tensors | {"0/encoder/slots": tensors["0/encoder/slots"] + 10**6}
    tensorfile.write(Path("wild.safetensors"), "model", description, wild)
    tensorfile.write(
        Path("importing.safetensors"), "model", description | {"plugins": ["antigravity"]}, tensors
    )
    with monkeypatch.context() as patch:
        patch.setattr(tensorfile, "FORMAT_VERSION", 99)
        tensorfile.write(Path("newer.safetensors"), "model", description, tensors)
    for name, message in {
        "foreign": "was not saved by nntrain",
        "huge": "its stack needs more weights",
        "wild": "is damaged",
        "importing": 'needs "antigravity" from a plugin',
        "newer": "has format version 99",
        "run/checkpoint": "is not a model file",
    }.items():
        with pytest.raises(InputError, match=f"{name}.safetensors: {message}"):
            nntrain.load(f"{name}.safetensors")


def test_a_zipped_text_with_a_wrong_checksum(cli):
    with zipfile.ZipFile("book.zip", "w") as archive:
        archive.writestr("book.txt", "Once upon a time.\n" * 2000)
    write("book.zip", Path("book.zip").read_bytes().replace(b"time", b"dime", 1))
    assert "book.zip: cannot be read" in cli("train", "book.zip", status=2).err
