import gzip
import struct

import numpy as np
import pytest

from nntrain import InputError
from support import blobs, fit, read, write

X = np.arange(60, dtype=np.uint8).reshape(10, 2, 3)
Y = np.arange(10, dtype=np.uint8) % 2


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def test_every_format_gives_the_same_rows():
    np.savez_compressed("d.npz", x=X, y=Y)
    np.save("x.npy", np.asfortranarray(X)), np.save("y.npy", Y[:, None])
    write("x-ubyte.gz", gzip.compress(idx(X))), write("y.idx", idx(Y))
    for source in (
        "d.npz",
        {"x": "x.npy", "y": "y.npy"},
        {"x": "x-ubyte.gz", "y": "y.idx"},
        (X, np.eye(2)[Y]),
    ):
        schema, data = read(source, None)
        np.testing.assert_equal((data.x, data.y, schema.target.classes), (X, Y, ("0", "1")))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (idx(X)[:-1], "length does not match"),
        (idx(X) + b"!", "length does not match"),
        (struct.pack(">HBB3I", 0, 8, 3, *[2**31] * 3), "more than this machine's memory"),
        (b"<html>", "cannot be read"),
    ],
)
def test_damaged_idx(content, message):
    with pytest.raises(InputError, match=f"x.idx.*{message}"):
        read({"x": write("x.idx", content), "y": write("y.idx", idx(Y))}, None)


def test_pickles_are_never_loaded():
    np.savez("d.npz", x=X, y=Y.astype(object))
    with pytest.raises(InputError, match="pickled"):
        read("d.npz", None)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X, Y[:9], "x has 10 rows"),
        (X, Y * 0, "only one class"),
        (np.where(X == 7, np.inf, X), Y, r"x\[1\] is infinite"),
    ],
)
def test_bad_arrays(x, y, message):
    with pytest.raises(InputError, match=message):
        read((x, y), None)


@pytest.mark.parametrize("labels", [[7, 30, 100], ["b", "a", "c"], [1.0, 2.0, 4.0]])
def test_labels_come_back_in_their_own_type(labels):
    x, y = blobs()
    model = fit((x, np.array(labels)[y]), training={"epochs": 20})
    assert model.classes == sorted(labels)
    assert (model.predict(x) == np.array(labels)[y]).mean() > 0.9


def test_several_outputs_with_gaps_and_a_constant_column(caplog):
    x, _ = blobs(400)
    y = 1000 + 50 * x[:, :2].astype(float)
    x[:, 4], x[::9, 3], y[5, 0], y[6] = 0.1, np.nan, np.nan, np.nan
    model = fit((x, y), model=["dense"], training={"epochs": 60})
    assert "left out 1 row without a target" in caplog.text
    assert np.nanmax(np.abs(model.predict(x) - y)) < 2
    np.testing.assert_array_equal(model.predict(x), model.predict(np.c_[x[:, :4], x[:, 4] + 9]))
