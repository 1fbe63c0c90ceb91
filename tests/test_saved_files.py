"""Files that earlier releases saved must keep working. Never regenerate them: add a new folder."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import nntrain
from nntrain.core import tensorfile
from nntrain.runs.folder import Run
from nntrain.training import resume_run
from support import ROOT

RUNS = sorted(path.parent for path in (ROOT / "tests" / "saved").glob("*/*/expected.npz"))
every_run = pytest.mark.parametrize(
    "saved", RUNS, ids=lambda path: f"{path.parent.name}-{path.name}"
)


def estimates(folder):
    model, rows = nntrain.load(folder), next(Path(folder).glob("rows.*"))
    return model.predict(rows) if model.classes is None else model.predict_proba(rows)


def test_there_are_files_of_the_current_version():
    assert any(run.parent.name == f"format-{tensorfile.FORMAT_VERSION}" for run in RUNS)


@every_run
def test_a_saved_model_gives_its_predictions(saved):
    np.testing.assert_allclose(
        estimates(saved), np.load(saved / "expected.npz")["stopped"], rtol=1e-4
    )


@every_run
def test_a_saved_checkpoint_resumes(saved):
    resume_run(Run(shutil.copytree(saved, Path("run"))))
    np.testing.assert_allclose(
        estimates("run"), np.load(saved / "expected.npz")["finished"], rtol=2e-2
    )
