"""One class for each kind of target. `Task` lists what each of them provides."""

from nntrain.tasks.base import Task
from nntrain.tasks.classification import Classification
from nntrain.tasks.decision import Decision
from nntrain.tasks.language import Language
from nntrain.tasks.multilabel import MultiLabel
from nntrain.tasks.reconstruction import Reconstruction
from nntrain.tasks.regression import Regression
from nntrain.tasks.results import Results
from nntrain.tasks.several import Several
from nntrain.tasks.tagging import Tagging

TASKS: dict[str, type[Task]] = {
    task.kind: task
    for task in (Classification, Regression, MultiLabel, Several, Tagging, Reconstruction, Language)
}
"""The tasks, by the name that `data.task` gives them."""

__all__ = [
    "TASKS",
    "Classification",
    "Decision",
    "Language",
    "MultiLabel",
    "Reconstruction",
    "Regression",
    "Results",
    "Several",
    "Tagging",
    "Task",
]
