"""One class for each kind of target. `Task` lists what each of them provides."""

from nntrain.tasks.base import Decision, Results, Task
from nntrain.tasks.classification import Classification
from nntrain.tasks.regression import Regression

TASKS: dict[str, type[Task]] = {task.kind: task for task in (Classification, Regression)}
"""The tasks, by the name that `data.task` gives them."""

__all__ = ["TASKS", "Classification", "Decision", "Regression", "Results", "Task"]
