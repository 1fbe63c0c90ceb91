"""Reading and writing files so that a failure is named and loses nothing."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

import psutil

from nntrain.core.errors import InputError

MODEL_FILE = "model.safetensors"
_LOCK = ".lock"
_DRAFT = ".nntrain-part"
_RENAME_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write beside `path`, flush, then rename: the file is whole, old or new, at every moment.

    As with an ordinary write, a link is followed, and an existing file keeps its permissions.
    """
    with writing_to(path):
        if is_stream(path):
            with _open_stream(path) as file:
                yield file
            return
        require_writable(path)
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_drafts(target.parent)
        draft = target.with_name(f".{target.name[:50]}.{os.getpid()}{_DRAFT}")
        draft.unlink(missing_ok=True)
        # Until it has the old file's permissions, nobody else may open it.
        opener = partial(os.open, mode=0o600 if target.exists() else 0o666)
        try:
            with open(draft, "xb", opener=opener) as file:
                if target.exists():
                    _copy_permissions(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            rename(draft, target)
        finally:
            draft.unlink(missing_ok=True)


def is_stream(path: Path) -> bool:
    """A pipe, a device, or a name for an open file, such as /dev/stdout. None can be replaced."""
    folder = os.path.realpath(path.parent)
    if folder in ("/dev", "/dev/fd") or folder.startswith("/proc/"):
        return path.exists()
    return path.exists() and not (path.is_file() or path.is_dir())


def require_writable(path: Path) -> None:
    """A rename would replace even a read-only file, so this is checked first."""
    if path.is_dir():
        raise InputError(f"{shown(path)}: is a folder. Give --out a file's name.")
    if path.is_file() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise InputError(f"{shown(path)}: is read-only. Make it writable, or choose another --out.")


def rename(source: Path, target: Path) -> None:
    """On Windows a rename fails while another program, such as a virus scanner, has the file."""
    for pause in _RENAME_PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def _open_stream(path: Path) -> IO[bytes]:
    """Opened by its name, a redirected stdout would not share its position with the shell's."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return open(descriptor, "wb", closefd=False)
    return path.open("ab")


def _copy_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    mode = stat.S_IMODE(status.st_mode)
    if hasattr(os, "chown"):
        with suppress(OSError):  # Only root may give a file away.
            os.chown(new, status.st_uid, -1)
        with suppress(OSError):
            os.chown(new, -1, status.st_gid)
    if new.stat().st_gid != status.st_gid:
        mode &= ~stat.S_IRWXG  # Another group must not gain the old one's rights.
    with suppress(OSError):  # Some file systems have no permissions.
        new.chmod(mode)


def _remove_abandoned_drafts(folder: Path) -> None:
    """A process that was killed leaves its draft, whose name holds the process's id."""
    for draft in folder.glob(f".*{_DRAFT}"):
        writer = draft.stem.rpartition(".")[2]
        with suppress(OSError, OverflowError):
            if writer.isdecimal() and not psutil.pid_exists(int(writer)):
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
        yield


def is_locked(folder: Path) -> bool:
    import filelock

    try:
        with filelock.FileLock(folder / _LOCK, timeout=0):
            return False
    except OSError as error:
        return isinstance(error, filelock.Timeout)


def shown(path: Path) -> str:
    """A path as a user would type it: relative, when it lies under the working folder."""
    path = Path(os.path.normpath(path.absolute()))
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
