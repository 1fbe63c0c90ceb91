import json
import logging
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from checkpoints import checkpoint
from nntrain.cli import main

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NNTRAIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    caplog.set_level(logging.INFO, "nntrain")


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and insists on its exit status."""

    def run(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as leaving:
            main([str(argument) for argument in arguments])
        result = Result(leaving.value.code, *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture
def tiny_encoders(monkeypatch):
    """The recipes use tiny checkpoints in place of the default ones."""
    monkeypatch.setattr("nntrain.recipes.encoders.IMAGE_ENCODER", checkpoint("dinov2"))
    monkeypatch.setattr("nntrain.recipes.encoders.TEXT_ENCODER", checkpoint("bert"))
    monkeypatch.setattr("nntrain.recipes.encoders.QUICK_TEXT_ENCODER", checkpoint("distilbert"))
