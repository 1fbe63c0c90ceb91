import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nntrain
from nntrain.config import Document
from nntrain.core.errors import InputError, Interrupted
from nntrain.core.files import locked
from nntrain.runs.folder import Run
from nntrain.training import Observer, resume_run, start_run
from support import PENGUINS, ROOT, blobs, config, fit, write

STACK = [{"type": "conv2d", "filters": 3}, "batch_norm", "relu", "flatten", "dropout", "dense"]


class StopsAt(Observer):
    def __init__(self, report, number=signal.SIGINT):
        self.left, self.number = report, number

    def advanced(self, fold, epochs, rows):
        self.left -= 1
        if self.left == 0:
            os.kill(os.getpid(), self.number)


def everything(folds=1):
    rng = np.random.default_rng(0)
    np.savez("d.npz", x=rng.integers(255, size=(150, 6, 6), dtype=np.uint8), y=np.arange(150) % 3)
    augment = {"flip": True, "shift": 1, "cutout": 2}
    training = {"epochs": 9, "folds": folds, "average": 2, "patience": 5, "augment": augment}
    return Document.of(
        config("d.npz", None, training, model=STACK, schedule={"type": "plateau", "patience": 1})
    )


def result(folder):
    run = Run(Path(folder))
    return run.model.read_bytes(), [record | {"seconds": 0} for record in run.read_history()]


@pytest.fixture
def stopped(monkeypatch):
    monkeypatch.setattr("nntrain.training.trainer._POLL_SECONDS", -1)
    with pytest.raises(Interrupted, match="nntrain train --resume run"):
        start_run(everything(), out=Path("run"), observer=StopsAt(6))
    return Run(Path("run"))


@pytest.mark.parametrize("task", ["language", "tagging", "regression", "reconstruct"])
def test_each_task_resumes_exactly_with_muon(monkeypatch, task):
    monkeypatch.setattr("nntrain.training.trainer._POLL_SECONDS", -1)
    rng = np.random.default_rng(0)
    x = rng.standard_normal((150, 6, 4))
    x[::3, 4:] = np.nan
    np.savez("d.npz", x=x, y=(x[..., 0] > 0) + 0 if task == "tagging" else x[..., :2] ** 2)
    attention = {"type": "attention", "heads": 2, "causal": True, "dropout": 0.1}
    train, stack = "d.npz", [attention, {"type": "lstm", "units": 5, "output": "all"}, "dense"]
    if task == "language":
        train = write("d.txt", "".join(rng.choice(list("abcde"), 1500)))
        stack.insert(0, {"type": "embedding", "units": 4})
    document = Document.of(config(train, {"task": task}, model=stack, optimizer="muon"))
    start_run(document, out=Path("whole"))
    with pytest.raises(Interrupted):
        start_run(document, out=Path("run"), observer=StopsAt(2))
    with pytest.raises(Interrupted):
        resume_run(Run(Path("run")), observer=StopsAt(5))
    resume_run(Run(Path("run")))
    assert result("run") == result("whole")


@pytest.mark.parametrize("folds", [1, 3])
def test_stopping_again_and_again_changes_nothing(monkeypatch, folds):
    monkeypatch.setattr("nntrain.training.trainer._POLL_SECONDS", -1)
    start_run(everything(folds), out=Path("whole"), threads=1)
    with pytest.raises(Interrupted):
        start_run(everything(folds), out=Path("run"), threads=1, observer=StopsAt(1))
    for report in (3, 4, 2, 7):
        with pytest.raises(Interrupted):
            resume_run(Run(Path("run")), observer=StopsAt(report, signal.SIGTERM))
    with Path("run/history.jsonl").open("a") as history:
        history.write('{"epoch": 99}\n{"epo')
    resume_run(Run(Path("run")))
    assert result("run") == result("whole")


def test_kills_at_random_moments():
    command = [sys.executable, ROOT / "benchmarks" / "kills.py", "--kills", "4"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr


def test_runs_are_listed_and_a_finished_one_says_so(cli, stopped):
    def states():
        return [(one["run"], one["state"]) for one in cli("runs", ".", "--json").json["runs"]]

    assert states() == [("run", "stopped")]
    with locked(stopped.folder):
        assert states() == [("run", "running")]
        assert "another process" in cli("train", "--resume", "run", status=2).err
    first = cli("train", "--resume", "run", "--json").json
    again = cli("train", "--resume", "run", "--json")
    assert "already finished" in again.err
    assert again.json["validation"] == first["validation"]
    assert f"{first['validation']['accuracy']:.4f}" in cli("runs", ".").out
    assert states() == [("run", "finished")]


def test_ctrl_c_exits_130_with_the_way_to_go_on(cli, monkeypatch):
    monkeypatch.setattr("nntrain.cli.progress._PlainLines.advanced", StopsAt(2).advanced)
    stopped = cli("train", ROOT / "configs" / "mlp.yaml", "--out", "my run", status=130)
    assert "nntrain train --resume 'my run'" in stopped.err


def test_changed_data_or_config_is_refused(stopped):
    text = stopped.config.read_text()
    write(stopped.config, text.replace("epochs: 9", "epochs: 10"))
    with pytest.raises(InputError, match=r"config\.yaml: has changed"):
        resume_run(stopped)
    write(stopped.config, text)
    arrays = dict(np.load("d.npz"))
    arrays["x"][77, 3, 3] += 1
    np.savez("d.npz", **arrays)
    with pytest.raises(InputError, match=r"d\.npz: has changed"):
        resume_run(stopped)


def test_data_may_move(stopped):
    Path("d.npz").rename("e.npz")
    write(stopped.config, stopped.config.read_text().replace("d.npz", "e.npz"))
    assert resume_run(stopped).validation["rows"] == 22


def test_a_pipe_is_refused_as_its_first_rows_would_be_lost(cli):
    fit(PENGUINS, {"target": "species"}, out="run")
    os.mkfifo("pipe.csv")
    assert "is a pipe" in cli("predict", "run", "pipe.csv", status=2).err


def test_a_full_disk_leaves_earlier_files_whole(cli, stopped, monkeypatch):
    def files():
        return {path.name: path.read_bytes() for path in stopped.folder.glob("*.safetensors*")}

    def full(descriptor):
        if os.fstat(descriptor).st_size > 1000:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = files()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "cannot be written: No space left" in cli("train", "--resume", "run", status=2).err
        cli("predict", "run", "d.npz", "--out", "p.csv", status=2)
    assert files() == before
    assert not list(Path().glob("*p.csv*"))
    cli("train", "--resume", "run")


def test_outputs_never_replace_inputs_or_go_nowhere(cli):
    fit(write("t.csv", PENGUINS.read_bytes()), {"target": "species"}, out="run")
    for out in ("t.csv", "run/../t.csv", "run/model.safetensors", "run/history.jsonl"):
        assert "is an input" in cli("predict", "run", "t.csv", "--out", out, status=2).err
    assert (
        "cannot be written" in cli("train", "run/config.yaml", "--out", "t.csv/run", status=2).err
    )


def test_init_from_keeps_preprocessing_and_frozen_layers(cli):
    frame = pd.read_csv(PENGUINS)
    first = fit(frame, {"target": "species"}, out="first")
    frame.query("species != 'Adelie'").assign(year=1990).to_csv("new.csv", index=False)
    cli(
        "train",
        "new.csv",
        "--init-from",
        "first",
        "--set",
        "model.0.frozen=true",
        "--out",
        "second",
    )
    second = nntrain.load("second")
    assert second.classes == first.classes
    (old,), (new,) = first.members, second.members
    np.testing.assert_equal(new.encoder.tensors(), old.encoder.tensors())
    assert (new.network.params["0.weight"] == old.network.params["0.weight"]).all()
    assert (new.network.params["2.weight"] != old.network.params["2.weight"]).any()
    cli("eval", "second")
    for option in ("--ignore", "--target"):
        refusal = cli("train", "new.csv", "--init-from", "first", option, "sex", status=2).err
        assert "Its inputs cannot change" in refusal


def test_init_from_with_new_classes_starts_the_last_layer_afresh(caplog):
    x, y = blobs()
    fit((x, y), out="first")
    model = nntrain.train(
        (x, np.array(["p", "q", "q"])[y]), settings={"training.init_from": "first"}, save=False
    )
    assert model.classes == ["p", "q"]
    assert 'start afresh: "2 dense"' in caplog.text
    with pytest.raises(InputError, match="no layer that fits"):
        fit((x, y), None, {"init_from": "first"}, model=["dense"])
