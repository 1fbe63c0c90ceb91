import os
from pathlib import Path

import numpy as np
import pytest

from nntrain import InputError
from nntrain.data.splits import shuffled
from support import fit, read, write_rows

ROWS = [(n % 13, "abc"[n % 3], "" if n == 7 else n // 300) for n in range(600)]


def entries():
    return list(Path(os.environ["NNTRAIN_CACHE"]).glob("*/x.npy"))


def test_rows_past_the_budget_are_read_once_until_the_file_changes(caplog, monkeypatch):
    expected = read(write_rows("t.csv", "a,b,y", ROWS))
    assert not entries()
    assert read("t.csv", memory_mb=0)[1].fingerprint() == expected[1].fingerprint()
    caplog.clear()
    with monkeypatch.context() as patch:
        patch.setattr("nntrain.data.reading.tables.training.read_training_table", pytest.fail)
        schema, data = read("t.csv", memory_mb=0)
    assert (schema.model_dump(), data.fingerprint()) == (
        expected[0].model_dump(),
        expected[1].fingerprint(),
    )
    assert not data.x.flags.writeable
    assert "left out 1 row without a target" in caplog.text
    assert len(read(write_rows("t.csv", "a,b,y", ROWS[100:]), memory_mb=0)[1]) == 500
    assert len(entries()) == 1
    assert read("t.csv", memory_mb=0, ignore=["b"])[1].x.shape == (500, 1)


def test_a_damaged_entry_is_made_again_and_a_failed_read_leaves_no_rows():
    expected = read(write_rows("t.csv", "a,b,y", ROWS), memory_mb=0)[1].fingerprint()
    entries()[0].write_bytes(b"oops")
    assert read("t.csv", memory_mb=0)[1].fingerprint() == expected
    with pytest.raises(InputError, match="one class"):
        read(write_rows("t.csv", "a,b,y", ROWS[:200]), memory_mb=0)
    assert not entries()


def test_an_edit_that_keeps_the_size_and_time_is_noticed():
    path = write_rows("t.csv", "a,b,y", ROWS)
    before, status = read(path, memory_mb=0)[1].fingerprint(), path.stat()
    path.write_text(path.read_text().replace("\n5,", "\n6,"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert read(path, memory_mb=0)[1].fingerprint() == read(path)[1].fingerprint() != before


@pytest.mark.parametrize("name", ["x.npy", "y.npy", "index.json"])
def test_damage_that_leaves_an_entry_readable_is_noticed(name):
    expected = read(write_rows("t.csv", "a,b,y", ROWS), memory_mb=0)[1].fingerprint()
    file = entries()[0].with_name(name)
    content = file.read_bytes()
    zeroed = content[:200] + bytes(len(content) - 200)
    file.write_bytes(content.replace(b"599", b"300") if name == "index.json" else zeroed)
    assert read("t.csv", memory_mb=0)[1].fingerprint() == expected


def test_training_from_the_cache():
    write_rows("t.csv", "a,y", [(n // 300 + n % 7 / 10, n // 300) for n in range(600)])
    model = fit("t.csv", {"target": "y", "memory_mb": 0})
    assert model.predict(np.array([[0.2], [1.4]])).tolist() == ["0", "1"]


def test_block_shuffling_mixes_a_file_sorted_by_class():
    rows = np.arange(1_000_003)
    order = shuffled(rows, np.random.default_rng(0), np.broadcast_to(0.0, (len(rows), 50)), 1)
    assert (np.sort(order) == rows).all()
    shares = (order[:1_000_000] < 500_000).reshape(-1, 500).mean(axis=1)
    assert 0.38 < shares.min() < shares.max() < 0.62
