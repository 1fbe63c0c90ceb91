import json
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import distributed
import pytest

import nntrain
from nntrain.runs.study import START, Board, Study, TrialRecord
from support import CUBE, PENGUINS, write

CONFIG = """\
data: {train: data/t.csv, target: body_mass_g}
model: [{type: dense, units: 4}, tanh, dense]
optimizer: {type: sgd, lr: 0.001}
training: {epochs: 12, batch_size: 32}
"""
SEARCH = """\
search:
  optimizer.lr: {low: 1e-4, high: 0.03, log: true}
  model.0.units: {low: 2, high: 30}
  model.1: [tanh, relu]
"""


@pytest.fixture(autouse=True)
def data():
    write("data/t.csv", PENGUINS.read_bytes())


def states(trials):
    return Counter(trial["state"] for trial in trials)


def start(*arguments, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([sys.executable, "-m", *map(str, arguments)], **quiet | options)


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_search_beats_its_start_and_ends_with_an_ensemble(cli):
    result = cli("tune", write("c.yaml", CONFIG + SEARCH), "--trials", 16, "--json").json
    first = result["trials"][0]
    assert (first["state"], first["settings"]["optimizer.lr"]) == ("complete", 0.001)
    assert first["score"] == cli("train", "c.yaml", "--json").json["validation"]["rmse"]
    assert result["best"]["score"] < first["score"]
    assert states(result["trials"]).keys() == {"complete", "pruned"}
    assert all(isinstance(trial["settings"]["model.0.units"], int) for trial in result["trials"])
    Path(result["config"]).rename(write("far/away/best.yaml", ""))
    alone = cli("train", "far/away/best.yaml", "--threads", 1, "--json").json
    assert alone["validation"]["rmse"] == result["best"]["score"]
    assert len(nntrain.load(result["run"]).variants) > 1
    nntrain.train(Path(result["run"], "config.yaml"), out="again", threads=1)
    assert (
        Path("again/model.safetensors").read_bytes()
        == Path(result["run"], "model.safetensors").read_bytes()
    )
    cli("report", result["study"])
    assert all(
        title in Path("report.html").read_text()
        for title in ("Progress", "Which settings mattered")
    )
    assert "another config" in cli("tune", "c.yaml", "--set", "training.seed=1", status=2).err
    shutil.rmtree(Path(result["study"], "trials/0"))
    assert "lacks the weights" in cli("tune", "c.yaml", status=2).err


def test_with_a_split_by_time_the_ensemble_is_trained_again_on_all_rows(cli):
    options = "--set", "data.split=time", "--trials", 3, "--workers", 1, "--json"
    model = nntrain.load(cli("tune", write("c.yaml", CONFIG + SEARCH), *options).json["run"])
    assert len(model.validation_members) == len(model.members) > 0


def test_the_start_is_kept_unless_a_trial_beats_it_by_more_than_noise():
    def trial(number, score, noise, remark=""):
        jackknife = [score + noise * (-1) ** part for part in range(20)]
        return TrialRecord(number, "complete", score, {}, remark, jackknife=jackknife)

    trials = [trial(0, 1.0, 0, START), trial(1, 0.8, 0.05), trial(2, 1.5, 0)]
    assert Board("rmse", [], trials).best().number == 0
    assert Board("rmse", [], [*trials, trial(3, 0.9, 0.001)]).best().number == 3
    assert Board("accuracy", [], trials).best().number == 2


def test_failed_trials_are_recorded_and_the_search_goes_on(cli):
    search = "search:\n  optimizer.lr: [0.01, 1e9]\n  model.1: [relu, max_pool2d]\n"
    trials = cli(
        "tune", write("c.yaml", CONFIG + search), "--trials", 12, "--workers", 1, "--json"
    ).json["trials"]
    remarks = " ".join(trial["remark"] for trial in trials if trial["state"] == "failed")
    assert len(trials) == 12
    assert "diverged" in remarks
    assert "max_pool2d needs" in remarks


def test_the_default_space_on_bare_data_within_a_time_budget(cli):
    result = cli("tune", "data/t.csv", "--target", "species", "--minutes", 0, "--json").json
    (only,) = result["trials"]
    assert only["settings"].keys() > {"optimizer.lr", "model.0.units"}
    assert len(nntrain.load(result["run"]).members) > 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("optimiser.lr: [1, 2]", 'Did you mean "optimizer"'),
        ("model.0.unit: {low: 1, high: 5}", 'Did you mean "units"'),
        ("model.7.units: [1]", "is not in the list"),
        ("optimizer.lr: {low: 0, high: 1, log: true}", "above 0"),
        ("optimizer.lr: 3", "needs a list of choices"),
    ],
)
def test_a_bad_space_is_refused_before_any_trial(cli, line, message):
    refusal = cli("tune", write("c.yaml", f"{CONFIG}search:\n  {line}"), status=2).err
    assert "c.yaml:6: search." in refusal
    assert message in refusal
    assert not Path("studies").exists()


def test_the_same_command_goes_on_after_a_kill(cli):
    arguments = ["tune", write("c.yaml", CONFIG + SEARCH), "--trials", 25, "--out", "study"]
    process = start("nntrain", *arguments)
    wait_until(Study(Path("study")).best_config.exists)
    process.kill(), process.wait()
    counts = states(cli(*arguments, "--json").json["trials"])
    assert counts.total() - counts["interrupted"] == 25
    assert "running" not in counts


def test_an_unreachable_scheduler_is_a_clear_error(cli, monkeypatch):
    monkeypatch.setattr("nntrain.training.jobs._CONNECT_SECONDS", 0.3)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        refusal = cli("train", write("c.yaml", CONFIG), "--scheduler", address, status=2).err
    assert "no Dask scheduler answers" in refusal


# The first worker to run this layer once the test has armed it dies in the middle of a job.
FATAL = """
    def plan(self, shape):
        import os
        if os.path.exists("armed"):
            os.remove("armed")
            os.kill(os.getpid(), 9)
        return super().plan(shape)
"""


@pytest.fixture
def cluster():
    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    processes = [
        start("dask", "scheduler", *local, "--port", 0, "--scheduler-file", "scheduler.json")
    ]
    try:
        wait_until(
            lambda: (
                Path("scheduler.json").exists() and Path("scheduler.json").read_text().endswith("}")
            )
        )
        address = json.loads(Path("scheduler.json").read_text())["address"]
        for folder in map(Path, "ab"):
            folder.mkdir()
            processes.append(
                start("dask", "worker", address, *local, "--nthreads", 1, "--no-nanny", cwd=folder)
            )
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill(), process.wait()


def test_on_a_dask_cluster_that_loses_a_worker(cli, cluster, monkeypatch):
    address, workers = cluster
    config = write("c.yaml", CONFIG.replace("tanh,", "tanh, cube,") + SEARCH.replace(", relu", ""))
    plugin = ("--plugin", write("cube.py", CUBE + FATAL))
    folds = ("train", config, *plugin, "--set", "training.folds=3", "--threads", 1)
    cli(*folds, "--out", "local")
    monkeypatch.setattr("nntrain.training.session._REMOTE_SECONDS", 0.002)
    cli(*folds, "--out", "remote", "--scheduler", address)
    assert (
        Path("remote/model.safetensors").read_bytes()
        == Path("local/model.safetensors").read_bytes()
    )
    assert len(Path("remote/history.jsonl").read_text().splitlines()) == 36

    monkeypatch.setattr("nntrain.tuning.scheduling.MOST_TRIALS", 3)
    timed = cli(*folds, "--minutes", 60, "--scheduler", address, "--json").json
    cli("train", Path(timed["run"], "config.yaml"), *plugin, "--out", "again")
    assert timed["trials"] == 3
    assert (
        Path("again/model.safetensors").read_bytes()
        == Path(timed["run"], "model.safetensors").read_bytes()
    )

    write("a/armed", "")
    trials = cli("tune", config, *plugin, "--trials", 10, "--scheduler", address, "--json").json[
        "trials"
    ]
    assert workers[0].poll() == -signal.SIGKILL
    assert [trial["number"] for trial in trials] == list(range(10))
    assert states(trials).keys() <= {"complete", "pruned"}

    for name, what in (("program_identity", "nntrain"), ("version", "Dask")):
        with monkeypatch.context() as patch:
            patch.setattr(f"nntrain.training.jobs.{name}", lambda *_: "9.9")
            said = cli(*folds, "--scheduler", address, status=2).err
        assert f"runs {what}" in said
        assert "but this is 9.9" in said

    write("b/armed", "")
    monkeypatch.setattr("nntrain.training.jobs._REPLACEMENT_SECONDS", 0.5)
    assert "has no worker left" in cli(*folds, "--scheduler", address, status=1).err
