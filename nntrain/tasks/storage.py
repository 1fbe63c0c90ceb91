"""How a task is written in a model file: its fields, and its kind."""

from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from nntrain.tasks import TASKS, Task


def _read(saved: Any) -> Task:
    if isinstance(saved, Task):
        return saved
    fields = dict(saved)
    return TASKS[fields.pop("kind")].model_validate(fields)


def _write(task: Task) -> dict[str, Any]:
    return {"kind": task.kind, **task.model_dump(mode="json")}


SavedTask = Annotated[Task, PlainValidator(_read), PlainSerializer(_write)]
