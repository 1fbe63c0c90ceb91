"""What has become of each run in a folder."""

from dataclasses import dataclass
from pathlib import Path

from nntrain.core.errors import InputError
from nntrain.core.files import is_locked
from nntrain.runs.checkpoint import Checkpoint
from nntrain.runs.folder import Run
from nntrain.runs.study import Study
from nntrain.tasks import TASKS


@dataclass(frozen=True)
class RunStatus:
    run: str
    state: str
    """running, stopped, diverged, finished or damaged."""
    epochs: int
    metric: str | None
    score: float | None
    """On validation rows: the finished model's or, until then, the best epoch's."""


def list_runs(parent: Path) -> list[RunStatus]:
    return [_status(run) for run in Run.all(parent)]


def _status(run: Run) -> RunStatus:
    history = run.read_history()
    validated = [record for record in history if "validation_loss" in record]
    best = min(validated, key=lambda record: record["validation_loss"], default={})
    scores = {name.removeprefix("validation_"): value for name, value in best.items()}
    try:
        checkpoint = Checkpoint.load(run.checkpoint)
        state, scores = str(checkpoint.state), checkpoint.validation or scores
        leading = checkpoint.origin.metric
    except InputError:
        state, leading = "damaged", None
    usual = (task.curve_metrics[0] for task in TASKS.values())
    metric = next((name for name in (leading, *usual) if name in scores), None)
    epochs = max((record["epoch"] for record in history), default=0)
    if state == "finished" and run.plan.exists():
        state = "stopped"
    state = "running" if is_locked(run.folder) else state
    return RunStatus(str(run), state, epochs, metric, scores.get(metric or ""))


def is_data(path: Path) -> bool:
    """Whether it is there, and is no model, run or study."""
    signs = *Run(path).files, Study(path).database
    return (
        path.exists() and path.suffix != ".safetensors" and not any(own.exists() for own in signs)
    )
