"""Sharing a machine and a process: limits, threads, forks and the kernel cache."""

import multiprocessing
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from nntrain import InputError, Network
from nntrain.core import machine
from nntrain.layers import Dense, Tanh
from support import blobs, fit, write

VERSION_1 = "3:cpu,cpuacct:/slurm/job\n2:memory:/slurm/job\n1:name=systemd:/"


@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "150000 100000", "memory.max": "4096"}, 1.5, 4096),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, np.inf, np.inf),
        (
            "0::/job/step",
            {"job/cpu.max": "3 1", "job/step/cpu.max": "max 1"}
            | {"job/memory.max": "100", "job/step/memory.max": "200"},
            3,
            100,
        ),
        (
            VERSION_1,
            {"cpu,cpuacct/slurm/cpu.cfs_quota_us": "4", "cpu,cpuacct/slurm/cpu.cfs_period_us": "2"}
            | {"cpu,cpuacct/cpu.cfs_quota_us": "-1", "cpu,cpuacct/cpu.cfs_period_us": "2"}
            | {"memory/slurm/job/memory.limit_in_bytes": "512"},
            2,
            512,
        ),
    ],
)
def test_the_tightest_control_group_sets_the_limit(monkeypatch, membership, files, cores, memory):
    monkeypatch.setattr(machine, "_MEMBERSHIP", write("membership", membership))
    monkeypatch.setattr(machine, "_GROUPS", Path("groups"))
    for name, text in files.items():
        write(f"groups/{name}", text)
    assert machine._core_quota.__wrapped__() == cores
    assert machine._memory_quota.__wrapped__() == memory


def test_minus_one_is_all_cores():
    assert Network(Tanh(), (2,), threads=-1).cores == machine.available_cores()


@pytest.mark.parametrize("threads", [0, -2, 1.5, "2", 10**6])
def test_other_thread_counts_are_refused(threads):
    with pytest.raises(InputError, match="threads must be"):
        fit(threads=threads)


def test_threads_that_share_a_network_get_their_own_results():
    network = Network([Dense(units=64), Tanh(), Dense(units=3)], (50,))
    batches = np.random.default_rng(0).standard_normal((400, 100, 50), np.float32)
    expected = [network.forward(x) for x in batches]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(network.forward, batches)), expected)


def test_backward_is_refused_after_another_thread_s_forward():
    network, x = Network(Tanh(), (2,)), np.ones((1, 2))
    network.forward(x)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(network.forward, 2 * x).result()
    with pytest.raises(InputError, match="Another thread has called forward"):
        network.backward(x)


@pytest.mark.skipif(sys.platform != "linux", reason="Forking is safe only on Linux.")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_during_a_prediction_can_predict():
    model, x = fit(), np.tile(blobs()[0], (500, 1))
    expected, stop = model.predict_proba(x[:9]), []

    def predict_until_stopped():
        while not stop:
            model.predict_proba(x)

    def in_child():
        os._exit(int(not np.array_equal(model.predict_proba(x[:9]), expected)))

    children = [multiprocessing.get_context("fork").Process(target=in_child) for _ in range(8)]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(predict_until_stopped)
        try:
            for child in children:
                child.start()
                child.join(30)
                child.kill()
                assert child.exitcode == 0
        finally:
            stop.append(True)


KERNEL = """\
from nntrain.engine.kernels import kernel

@kernel
def twice(x):
    return 2 * x

print(twice(21), len(twice.compiled.stats.cache_hits))
"""


@pytest.mark.parametrize("suffix", ["nbc", "nbi"])
def test_a_damaged_kernel_cache_is_made_again(suffix):
    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": "kernels"}
        return subprocess.check_output([sys.executable, script], env=environment, text=True).split()

    script = write("script.py", KERNEL)
    assert run() == ["42", "0"]
    (file,) = Path("kernels").rglob(f"*.{suffix}")
    content = file.read_bytes()
    file.write_bytes(content[:100] + bytes(100) + content[200:])
    assert run() == ["42", "0"]
    assert run() == ["42", "1"]


def test_scoring_many_classes_holds_no_matrix_of_rows_by_classes(cli, monkeypatch):
    rows, classes = 6000, 1500
    x = np.random.default_rng(0).normal(size=(rows, 2))
    np.savez("t.npz", x=x, y=np.arange(rows) % classes)
    fit("t.npz", {"task": "classification"}, {"epochs": 1, "folds": 2}, out="warm")
    monkeypatch.setattr("nntrain.tasks.base._BLOCK_SCORES", 1 << 18)
    monkeypatch.setattr("nntrain.runs.held_out._MOST_SCORES", 1 << 18)
    tracemalloc.start()
    try:
        training = {"epochs": 1, "folds": 2, "calibrate": True}
        fit("t.npz", {"task": "classification"}, training, out="run", threads=1).predict(x)
        cli("eval", "run"), cli("eval", "run", "t.npz")
        assert tracemalloc.get_traced_memory()[1] < 8 * rows * classes
    finally:
        tracemalloc.stop()
