"""Noticing that rows which are being scored are copies of training rows."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from nntrain.config import Document
from nntrain.core.errors import InputError
from nntrain.core.notices import collecting, notices
from nntrain.core.wording import counted
from nntrain.data.copies import copied_from
from nntrain.data.options import DataOptions, Source
from nntrain.data.reading.sources import require_present
from nntrain.data.reading.text import TextSchema
from nntrain.model import Model
from nntrain.runs.folder import Run

_MOST_BYTES = 30_000_000
"""Both sides are read again, which must not make `eval` slow."""


def warn_of_copies(model: Model, path: Path, source: Source, reading: Mapping[str, Any]) -> None:
    """It says nothing if the run's training data is large, or is no longer there."""
    schema, run, count = model.schema, Run.at(path), 0
    if isinstance(schema, TextSchema) or path not in (run.folder, run.model):
        return
    with suppress(InputError, OSError, ValueError, KeyError), collecting():
        options = DataOptions.model_validate(Document.read(run.config).values["data"])
        require_present(options.train)
        if _bytes_in([*options.train.paths, *source.paths]) <= _MOST_BYTES:
            train, scored = (
                schema.read(options.train, options.reading()),
                schema.read(source, reading),
            )
            by_chance = not schema.texts_and_images
            count = int(copied_from(train.x, None, scored.x, by_chance).sum())
    if count:
        notices.warning(
            f"{source}: training had {count:,} of its {counted(len(scored), schema.sample_name)} "
            "too. On new ones, the score may be worse."
        )


def _bytes_in(paths: list[Path]) -> int:
    return sum(file.stat().st_size for path in paths for file in (path, *path.rglob("*")))
