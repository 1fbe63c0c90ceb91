"""The run folder."""

import itertools
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nntrain.core.errors import InputError
from nntrain.core.files import MODEL_FILE, rename, shown, write_text, writing_to
from nntrain.runs.checkpoint import Checkpoint

RUNS_FOLDER = Path("runs")
_WHOLE = "whole"

EpochRecord = dict[str, Any]
"""A line of the history."""


@dataclass(frozen=True)
class Run:
    folder: Path

    @staticmethod
    def at(path: str | os.PathLike[str]) -> Run:
        """From the folder, or from a file in it."""
        return Run(Path(path).parent if Path(path).is_file() else Path(path))

    @staticmethod
    def numbered(name: str, parent: Path = RUNS_FOLDER) -> Run:
        """A new folder, numbered after the others of this name."""
        with writing_to(parent):
            parent.mkdir(parents=True, exist_ok=True)
            endings = (path.name.removeprefix(f"{name}-") for path in parent.iterdir())
            last = max((int(ending) for ending in endings if ending.isdecimal()), default=0)
            for number in itertools.count(last + 1):
                with suppress(FileExistsError):
                    (folder := parent / f"{name}-{number}").mkdir()
                    break
        return Run(folder)

    @staticmethod
    def all(parent: Path = RUNS_FOLDER) -> list[Run]:
        runs = [Run(path.parent) for path in parent.glob("*/config.yaml")]
        return sorted(runs, key=lambda run: run.config.stat().st_mtime_ns)

    @staticmethod
    def latest() -> Run:
        if not (trained := [run for run in Run.all() if run.model.exists()]):
            raise InputError(f"{RUNS_FOLDER}/ holds no trained run. Train one, or name a run.")
        return max(trained, key=lambda run: run.model.stat().st_mtime_ns)

    def __str__(self) -> str:
        return shown(self.folder)

    @property
    def model(self) -> Path:
        return self.folder / MODEL_FILE

    @property
    def config(self) -> Path:
        return self.folder / "config.yaml"

    @property
    def history(self) -> Path:
        return self.folder / "history.jsonl"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.safetensors"

    @property
    def trials(self) -> Path:
        """What `train --minutes` needs in order to go on. It is removed when the time is up."""
        return self.folder / ".trials"

    @property
    def plan(self) -> Path:
        """It is there for as long as `train --minutes` has time left."""
        return self.trials / "plan.safetensors"

    @property
    def files(self) -> tuple[Path, ...]:
        return self.config, self.history, self.checkpoint, self.model

    def require_unused(self) -> None:
        found = [path for path in self.files if os.path.lexists(path)]
        if not found or (found == [self.checkpoint] and self._never_began()):
            return
        if self.config in found and self.checkpoint in found:
            raise InputError(
                f"{self}: already holds a run, which is never overwritten. Choose another --out, "
                "or continue it with --resume."
            )
        raise InputError(
            f"{self}: already holds {found[0].name}, which is never overwritten. Choose another "
            "--out."
        )

    def _never_began(self) -> bool:
        """Whether the checkpoint is the empty one of a run that was killed as it was being made."""
        try:
            return not Checkpoint.load(self.checkpoint).members
        except InputError:
            return False

    @contextmanager
    def replaced(self) -> Iterator[Run]:
        """Give an empty run, whose files then take the place of this one's."""
        shutil.rmtree(self._draft.folder, ignore_errors=True)
        yield self._draft
        write_text(self._draft.folder / _WHOLE, "")
        self.finish_replacing()

    def finish_replacing(self) -> None:
        """Each step can be repeated, so a kill between them loses nothing."""
        if not (self._draft.folder / _WHOLE).exists():
            return
        with writing_to(self.folder):
            # Only the run's own files are replaced, as users keep others beside them.
            for new, old in zip(self._draft.files, self.files, strict=True):
                if new.exists():
                    rename(new, old)
            shutil.rmtree(self._draft.folder)

    @property
    def _draft(self) -> Run:
        return Run(self.folder / ".next")

    def append_history(self, record: Mapping[str, Any]) -> None:
        with writing_to(self.history), self.history.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    def write_history(self, records: Iterable[Mapping[str, Any]]) -> None:
        write_text(self.history, "".join(json.dumps(record) + "\n" for record in records))

    def read_history(self) -> list[EpochRecord]:
        """The lines that are whole: a kill may have cut the last one short."""
        records = []
        for line in self.history.read_bytes().splitlines() if self.history.is_file() else ():
            with suppress(ValueError):
                records.append(json.loads(line))
        return records
