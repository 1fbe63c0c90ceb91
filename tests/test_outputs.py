"""No command loses or exposes a file that is not its own."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from nntrain.core import files
from nntrain.runs.checkpoint import Checkpoint
from support import PENGUINS, fit, write

posix = pytest.mark.skipif(os.name != "posix", reason="It needs POSIX permissions and devices.")
COMMANDS = {
    "out.csv": ("predict", "run", "new.csv"),
    "out.onnx": ("export", "run"),
    "out.html": ("report", "run"),
}
TUNE = "tune", "t.csv", "--target", "species", "--workers", 1, "--set", "training.epochs=2"


@pytest.fixture(autouse=True)
def run():
    train, test, _ = (write(f"{name}.csv", PENGUINS.read_bytes()) for name in ("t", "test", "new"))
    fit(train, {"target": "species", "test": test}, out="run")


@posix
@pytest.mark.parametrize("name", COMMANDS)
def test_a_link_is_followed_and_a_private_file_stays_private(cli, name):
    private = write("elsewhere/private", "old")
    private.chmod(0o600)
    Path(name).symlink_to(private)
    cli(*COMMANDS[name], "--out", name)
    assert Path(name).is_symlink()
    assert private.stat().st_size > 1000
    assert private.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", COMMANDS)
def test_a_read_only_file_is_kept(cli, name):
    write(name, "old").chmod(0o444)
    assert "is read-only" in cli(*COMMANDS[name], "--out", name, status=2).err
    assert Path(name).read_text() == "old"


@pytest.mark.parametrize("model", ["run", "run/model.safetensors"])
@pytest.mark.parametrize("out", ["t.csv", "test.csv", "run/config.yaml"])
def test_what_a_run_depends_on_is_kept(cli, model, out):
    before = Path(out).read_bytes()
    assert "is an input" in cli("predict", model, "new.csv", "--out", out, status=2).err
    assert Path(out).read_bytes() == before


@posix
def test_stdout_is_added_to_when_it_is_redirected_to_a_file(cli):
    with write("log", "earlier\n").open("r+b", buffering=0) as log:
        log.seek(0, os.SEEK_END)
        command = [sys.executable, "-m", "nntrain", *COMMANDS["out.csv"], "--out", "/dev/stdout"]
        subprocess.run(command, stdout=log, check=True)
        log.write(b"later")
    assert Path("log").read_text() == "earlier\n" + cli(*COMMANDS["out.csv"]).out + "later"


@posix
@pytest.mark.parametrize("name", ["out.csv", "out.onnx"])
def test_a_pipe_gets_what_a_file_would(cli, name):
    os.mkfifo("pipe")
    got = []
    reader = threading.Thread(target=lambda: got.append(Path("pipe").read_bytes()), daemon=True)
    reader.start()
    cli(*COMMANDS[name], "--out", "pipe")
    reader.join(30)
    cli(*COMMANDS[name], "--out", name)
    assert got == [Path(name).read_bytes()]


def test_only_the_drafts_of_dead_processes_are_cleared():
    with subprocess.Popen([sys.executable, "-c", ""]) as dead:
        pass
    left, live = (write(f".a.csv.{pid}.nntrain-part", "") for pid in (dead.pid, os.getppid()))
    files.write_text(Path("b.csv"), "new")
    assert not left.exists()
    assert live.exists()


def test_a_rename_waits_for_a_file_that_is_held(monkeypatch):
    refusals, replace = [PermissionError(), PermissionError()], Path.replace

    def held(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", held)
    files.write_text(Path("a.txt"), "new")
    assert Path("a.txt").read_text() == "new"


@pytest.mark.parametrize("name", ["checkpoint.safetensors", "model.safetensors", "config.yaml"])
def test_training_keeps_another_program_s_file(cli, name):
    theirs = write(f"out/{name}", "theirs")
    assert name in cli("train", "run/config.yaml", "--out", "out", status=2).err
    assert theirs.read_text() == "theirs"


def test_a_lone_checkpoint_is_replaced_only_if_it_holds_nothing(cli):
    checkpoint = Checkpoint.load(Path("run/checkpoint.safetensors"))
    checkpoint.save(Path("out/checkpoint.safetensors"))
    cli("train", "run/config.yaml", "--out", "out", status=2)
    Checkpoint(checkpoint.origin, {}).save(Path("out/checkpoint.safetensors"))
    cli("train", "run/config.yaml", "--out", "out")


@pytest.mark.parametrize("name", ["best/notes.txt", "best.yaml", "trials/notes.txt"])
def test_a_new_study_keeps_what_is_in_its_folder(cli, name):
    theirs = write(f"out/{name}", "theirs")
    assert "does not belong to a study" in cli(*TUNE, "--out", "out", status=2).err
    assert theirs.read_text() == "theirs"


def test_a_new_best_run_leaves_other_files_beside_it(cli):
    cli(*TUNE, "--out", "out", "--trials", 1)
    notes = write("out/best/notes.txt", "mine")
    # This is the state that a kill leaves while a new best run takes the old one's place.
    model = Path("out/best/model.safetensors").read_bytes()
    write("out/best/.next/whole", "")
    Path("out/best/model.safetensors").rename("out/best/.next/model.safetensors")
    cli(*TUNE, "--out", "out", "--trials", 1)
    assert Path("out/best/model.safetensors").read_bytes() == model
    assert notes.read_text() == "mine"
