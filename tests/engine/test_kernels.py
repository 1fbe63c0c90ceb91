import importlib
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from nntrain.engine import compiler
from support import write

SOURCE = """
from nntrain.engine.kernels import kernel

@kernel
def double(values):
    values[0] *= 2
"""


@pytest.fixture
def fresh(monkeypatch):
    """Loads the kernel as a new process would."""
    write("doubling.py", SOURCE)
    monkeypatch.syspath_prepend(Path.cwd())
    yield lambda: importlib.reload(importlib.import_module("doubling")).double
    del sys.modules["doubling"]


def doubled(kernel, dtype):
    kernel(values := np.array([1.5], dtype))
    return values[0]


def test_the_cache_misses_once_a_shared_file_has_changed(fresh, monkeypatch):
    doubled(fresh(), "f")
    assert doubled(kernel := fresh(), "f") == 3
    assert kernel.compiled.stats.cache_hits
    monkeypatch.setattr("nntrain.engine.compiler._SHARED", 0)
    assert doubled(kernel := fresh(), "f") == 3
    assert not kernel.compiled.stats.cache_hits


def test_only_nntrain_s_own_compiling_is_announced(fresh, caplog):
    compiler._announce.cache_clear()
    assert numba.njit(lambda x: x + 1)(1) == 2
    assert not caplog.messages
    doubled(fresh(), "f")
    assert "Compiling kernels" in caplog.text


def test_code_that_was_saved_under_another_signature_is_not_used(fresh):
    doubled(kernel := fresh(), "f"), doubled(kernel, "d")
    single, double = sorted(Path(kernel.compiled.stats.cache_path).glob("doubling*.nbc"))
    double.write_bytes(single.read_bytes())
    assert doubled(fresh(), "d") == 3
