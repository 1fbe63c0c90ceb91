"""Writing out, as a short config, what training without one would do."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from nntrain.config.yaml_text import dump_yaml
from nntrain.core.wording import counted, listed
from nntrain.data.inputs import COLUMNS
from nntrain.training.experiment import Experiment

_COMMENTS = {
    "model": "The last dense takes its units from the data. `nntrain layers` lists the others.",
    "optimizer": "`nntrain tune` on this file searches for better settings.",
    "ensemble": "Each entry is the config above, with changes. All are trained, and averaged.\n"
    "To train only the config above, delete this section.",
}
_TRAINING_COMMENTS = {
    "folds": "folds: members that each hold out their own part of the rows, and are averaged.",
    "average": "average: a moving average of the weights, over this many epochs, is what is kept.",
    "augment": "augment: changes to training images. Flips are on only if they did no harm.",
}


def draft_config(experiment: Experiment, folder: Path) -> str:
    """Paths are made relative to `folder`, where the file will lie."""
    values = experiment.config.model_dump(mode="json", exclude_defaults=True)
    for name in ("train", "validation", "test", "tokenizer"):
        if name in values["data"]:
            values["data"][name] = _relative(values["data"][name], folder)
    if values["model"][0]["type"] == "embedding":
        del values["model"][0]["tokens"]
    others = (own.get("settings", {}).get("model") for own in values.get("ensemble", ()))
    for stack in filter(None, (values["model"], *others)):
        if stack[-1]["type"] == "dense":
            del stack[-1]["units"]
    rows = counted(len(experiment.data.train), experiment.data.schema.sample_name)
    found = [f"{rows}. Paths are relative to this file."]
    if columns := experiment.data.schema.all_columns:
        *kinds, last = COLUMNS
        found.append(
            f"To overrule a column's kind: columns: {{NAME: {', '.join(kinds)} or {last}}}"
        )
        for kind in COLUMNS:
            if names := [column.name for column in columns if column.kind == kind]:
                found.append(f"{kind}: {listed(names, 6)}")
    training = (
        text for key, text in _TRAINING_COMMENTS.items() if key in values.get("training", ())
    )
    return dump_yaml(
        values, {**_COMMENTS, "data": "\n".join(found), "training": "\n".join(training)}
    )


def _relative(source: Any, folder: Path) -> Any:
    if isinstance(source, dict):
        return {key: _relative(path, folder) for key, path in source.items()}
    with suppress(TypeError, ValueError):  # A share, or a path on another drive.
        relative = os.path.relpath(Path(source).resolve(), folder.resolve())
        return relative if relative.count("..") < 3 else source
    return source
