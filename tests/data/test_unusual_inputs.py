"""Inputs that are rare, but that users bring: each is read rightly, or refused by its cause."""

import json
import os
import subprocess
import sys
import uuid
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import nntrain
from nntrain import InputError
from nntrain.core import tensorfile
from support import blobs, fit, read, run_exported, write, write_rows

ROWS = [
    ("size", "drink", "y"),
    *((n / 4, ["tea", "café"][n % 2], "ab"[n % 3 > 0]) for n in range(30)),
]
LONGER = {"epochs": 30}
TOKENS = [{"type": "embedding", "tokens": 5, "units": 2}, "flatten", "dense"]


def text(cell="{},"):
    return "".join("".join(map(cell.format, row)).rstrip(",") + "\n" for row in ROWS)


def zipped(files):
    with zipfile.ZipFile("t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return "t.zip"


def values(source):
    return read(source)[1].fingerprint()


@pytest.mark.parametrize("cell", ["{} ", " {}", "{:>9}", "{:<9}"])
def test_spaces_separate_cells_where_nothing_else_does(cell):
    assert values(write("t.txt", text(cell))) == values(write("t.csv", text()))


def test_a_blank_among_spaces_never_shifts_its_row():
    path = write("t.txt", text("{:>9}").replace("0.25", "    "))
    with pytest.raises(InputError, match=r"t.txt:3: this row has 2 cells.*ragged to skip"):
        read(path, ragged="pad")


def test_a_single_column_of_two_words_is_not_split():
    rows = [(["red wine", "green tea"][n % 2], n % 2) for n in range(40)]
    model = fit(write_rows("t.csv", "last drink,y", rows), {"target": "y"}, LONGER)
    given = write("new.csv", "last drink\nred wine\ngreen tea\n")
    assert model.predict(given).tolist() == ["0", "1"]


def test_a_zipped_table_reads_as_the_table_does():
    expected = values(write("t.csv", text()))
    assert values(zipped({"in/": "", "in/t.csv": text(), "__MACOSX/in/._t.csv": "?"})) == expected
    lines = (json.dumps(dict(zip(ROWS[0], row, strict=True))) for row in ROWS[1:])
    assert values(zipped({"t.jsonl": "\n".join(lines)})) == expected


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: zipped({"a.csv": "", "b.csv": ""}), 'holds "a.csv".*"b.csv". Unzip'),
        (lambda: zipped({"a.parquet": ""}), "which is not text"),
        (lambda: write("t.zip", text()), "cannot be unzipped"),
        (lambda: write("t.txt", "% Notes\n@RELATION t\n@data\n1,2\n"), "is an ARFF file"),
        (lambda: write("t.csv", text().replace("0.5,", "0.5\0,")), "t.csv:4: holds a NUL byte"),
        (lambda: write("t.csv", text() + "1,tea,a\n" * 300 + "\0\0"), "t.csv:332: holds a NUL"),
        (lambda: write("t.csv", text().encode("utf-16-le")), "data.encoding"),
    ],
)
def test_a_refused_file_is_told_the_cause(make, message):
    with pytest.raises(InputError, match=message):
        read(make())


@pytest.mark.parametrize("line", ["\xa0 target: y", "  target:\xa0y"])
def test_a_no_break_space_in_a_config_is_named(cli, line):
    config = write("c.yaml", f"data:  # a:\xa0b\n{line}\n  train: t.csv\n")
    assert "c.yaml:2: has a no-break space" in cli("summary", config, status=2).err


@pytest.mark.parametrize(
    "pair",
    [
        [uuid.UUID(int=2**127), uuid.UUID(int=5)],
        [pd.Interval(0, 1), pd.Interval(1, 2)],
        ["a\ud800", "a\ud801"],
        [{"a": np.int64(1)}, 2],
    ],
    ids=["uuid", "interval", "surrogate", "object"],
)
def test_a_column_of_unusual_values_is_a_category(pair):
    frame = pd.DataFrame({"c": pd.Series(pair * 30, dtype=object), "y": [0, 1] * 30})
    assert fit(frame, {"target": "y"}, LONGER).predict(frame[:2]).tolist() == [0, 1]


@pytest.mark.parametrize("cell", [b"\xff", [1], {"a": 1}, np.datetime64("2020-01-01")], ids=str)
def test_an_unusual_value_among_numbers_is_named(cell):
    model = fit(pa.table({"a": np.arange(40) % 7 / 2, "y": [0, 1] * 20}), {"target": "y"})
    with pytest.raises(InputError, match='column "a" holds numbers'):
        model.predict([{"a": cell}])


def test_half_a_surrogate_pair_in_json_is_text():
    rows = (json.dumps({"c\ud800": ["\ud800", "b"][n % 2], "y": n % 2}) for n in range(60))
    path = write("t.jsonl", "\n".join(rows))
    assert fit(path, {"target": "y"}, LONGER, out="run").predict(path)[:2].tolist() == ["0", "1"]


def test_masked_values_are_missing():
    x, y = blobs()
    hidden = np.random.default_rng(0).random(x.shape) < 0.2
    masked, gaps = np.ma.array(np.where(hidden, 999, x), mask=hidden), np.where(hidden, np.nan, x)
    frame = pd.DataFrame(x).assign(y=y)
    for model in (fit((masked, y)), fit(frame, {"target": "y"})):
        np.testing.assert_array_equal(model.predict_proba(masked), model.predict_proba(gaps))
    for labels in (y, y.astype(str)):
        assert len(read((x, np.ma.array(labels, mask=hidden[:, 0])), None)[1]) == sum(~hidden[:, 0])


def test_other_arrays_in_an_archive_are_named(caplog):
    x, y = blobs()
    np.savez("t.npz", x=x, y=y, weights=y)
    read("t.npz", None)
    assert 'only x and y are read, and not "weights"' in caplog.text


def test_what_is_no_token_is_refused_everywhere():
    x = np.random.default_rng(0).integers(5, size=(60, 3)).astype(np.float32)
    model = fit((x, x[:, 0] > 2), model=TOKENS)
    for wrong in (-1, 0.5):
        with pytest.raises(Exception, match="out of data bounds"):
            run_exported(model, {"x": np.full((1, 3), wrong, np.float32)})
    x[7, 1] = np.nan
    with pytest.raises(InputError, match="but gets nan"):
        model.predict(x)
    with pytest.raises(InputError, match="but gets nan"):
        fit((x, x[:, 0] > 2), model=TOKENS)


def test_labels_that_are_all_spelled_another_way_are_refused(cli):
    other = write("other.csv", text().replace(",a\n", ",a.\n").replace(",b\n", ",b.\n"))
    fit(write("t.csv", text()), {"target": "y"}, out="run")
    message = 'Its labels are "a.".*"b.", but training had "a".*"b"'
    with pytest.raises(InputError, match=message):
        fit("t.csv", {"target": "y", "validation": other})
    assert 'Its labels are "a."' in cli("eval", "run", other, status=2).err


def test_an_absurd_stride_is_refused():
    with pytest.raises(InputError, match="past 1,000,000"):
        nntrain.Network(nntrain.layers.Conv1d(filters=2, stride=10**30), (8, 1))


def test_a_description_too_long_for_the_header_is_saved():
    description = {"codes": "x" * 101_000_000}
    tensorfile.write(Path("f"), "model", description, {"w": np.ones(2)})
    with tensorfile.reading(Path("f"), "model") as (found, tensors):
        is_same = found == description
        assert is_same
        assert list(tensors) == ["w"]


def test_redirected_output_is_utf_8_in_any_locale(cli):
    write("t.csv", text().replace(",y\n", ",结果é\n"))
    command = [sys.executable, "-m", "nntrain", "init", "t.csv", "--target", "结果é"]
    config = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    cli("summary", write("c.yaml", config))
