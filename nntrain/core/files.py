"""Reading and writing files so that a failure is named and loses nothing."""

import gzip
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, cast

from nntrain.core.errors import InputError

MODEL_FILE = "model.safetensors"
_LOCK = ".lock"


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write beside `path`, flush, then rename: the file is whole, old or new, at every moment."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.nntrain-part")
    try:
        with writing_to(path):
            if path.exists() and not path.is_file():  # A pipe or a device is not ours to replace.
                with path.open("wb") as file:
                    yield file
                return
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"{shown(path)}: cannot be written: {error.strerror or error}. Earlier files are "
            "whole. Free some space, or choose another place with --out."
        ) from error


@contextmanager
def locked(folder: Path, wait: bool = False) -> Iterator[None]:
    """Be the folder's only writer. The system frees the lock of a process that dies."""
    import filelock

    with ExitStack() as held:
        with writing_to(folder):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(filelock.FileLock(folder / _LOCK, timeout=-1 if wait else 0.5))
            except filelock.Timeout:
                raise InputError(
                    f"{shown(folder)}: another process is writing here. Wait for it, or stop it."
                ) from None
            for draft in folder.glob(".*.nntrain-part"):  # Left by a kill.
                draft.unlink()
        yield


def is_locked(folder: Path) -> bool:
    import filelock

    try:
        with filelock.FileLock(folder / _LOCK, timeout=0):
            return False
    except OSError as error:
        return isinstance(error, filelock.Timeout)


def refuse_overwriting(output: Path, inputs: Iterable[Path]) -> None:
    """An input that is a run folder stands for the run's own files."""
    run_files = ("*.safetensors", "config.yaml", "history.jsonl")
    inputs = [found for path in inputs for found in (path, *chain(*map(path.glob, run_files)))]
    if output.is_dir():
        raise InputError(f"{shown(output)}: is a folder. Give --out a file's name.")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{shown(output)}: is an input of this command. Choose another --out.")


def open_bytes(path: Path) -> IO[bytes]:
    """Open a file, unzipping it if its name ends in .gz."""
    return cast(IO[bytes], gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def shown(path: Path) -> str:
    """A path as a user would type it: relative, when it lies under the working folder."""
    path = Path(os.path.normpath(path.absolute()))
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
