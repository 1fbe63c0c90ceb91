"""How a task is written in a model file."""

from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from nntrain.tasks import Classification, Regression, Task

# Format 1 has the same keys for both tasks, and marks a regression by its lack of classes.
_KEYS = {"name": "", "classes": None, "width": 0, "positive": None, "dtype": "str"}


def _read(saved: Any) -> Task:
    if isinstance(saved, Task):
        return saved
    if saved["classes"]:
        return Classification.model_validate(saved)
    return Regression(name=saved["name"], width=saved["width"])


def _write(task: Task) -> dict[str, Any]:
    return _KEYS | task.model_dump(mode="json")


SavedTask = Annotated[Task, PlainValidator(_read), PlainSerializer(_write)]
