"""Checking the file that `--out` names, before any work is done for it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from nntrain.config import Document
from nntrain.core.errors import InputError
from nntrain.core.files import is_stream, require_writable, shown
from nntrain.runs.folder import Run


def check_output(
    out: Path, runs: Sequence[Path], inputs: Iterable[Path], suffixes: Sequence[str] = ()
) -> None:
    """It may be none of the command's `inputs`, and no file that one of the `runs` depends on."""
    if is_stream(out):
        return
    require_writable(out)
    needed = chain(inputs, runs, *(_needed_by(Run.at(run)) for run in runs))
    if out.exists() and any(path.exists() and out.samefile(path) for path in needed):
        raise InputError(
            f"{shown(out)}: is an input of this command, or of its run. Choose another --out."
        )
    if suffixes and out.suffix.lower() not in suffixes:
        raise InputError(f"{shown(out)}: must end in {suffixes[0]}. Choose another --out.")


def _needed_by(run: Run) -> Iterator[Path]:
    yield from run.files
    with suppress(InputError):  # A model file may have been copied without its config.
        yield from Document.read(run.config).data_paths()
