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
    if model.task.kind == "language":
        return model.estimate(next(model.chunks(rows, labelled=True)).x[:2])
    if model.task.kind == "several":
        return model.estimate(next(model.chunks(rows, labelled=False)).x)
    return model.predict(rows) if model.classes is None else model.predict_proba(rows)


def test_there_are_files_of_the_current_version():
    assert any(run.parent.name == f"format-{tensorfile.FORMAT_VERSION}" for run in RUNS)


@every_run
def test_a_saved_model_gives_its_predictions(saved):
    np.testing.assert_allclose(
        estimates(saved), np.load(saved / "expected.npz")["stopped"], rtol=1e-4, atol=1e-6
    )


@every_run
@pytest.mark.parametrize("killed", [False, True])
def test_a_saved_checkpoint_resumes(saved, killed, cli):
    """The runs in format-1-rules hold copies, codes and spellings that are now read otherwise."""
    run = Run(shutil.copytree(saved, Path("run")))
    if killed:
        run.model.unlink()
    validation = resume_run(run).validation
    expected = np.load(saved / "expected.npz")["finished"]
    np.testing.assert_allclose(estimates("run"), expected, rtol=2e-2, atol=1e-3)
    scored = cli("eval", "run", "--json").json
    assert {name: scored[name] for name in validation} == pytest.approx(validation)
