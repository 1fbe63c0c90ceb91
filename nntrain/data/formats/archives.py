"""Opening a file that may be compressed, as .gz or as the only file in a .zip."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, cast

from nntrain.core.errors import InputError
from nntrain.core.files import shown
from nntrain.core.wording import listed

UNREADABLE = OSError, EOFError, zlib.error, zipfile.BadZipFile


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def open_bytes(path: Path) -> IO[bytes]:
    if not is_zip(path):
        return cast(IO[bytes], gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")
    member = _only_member(path)
    with zipfile.ZipFile(path) as archive:  # The member stays open when the archive is closed.
        return archive.open(member)


@contextmanager
def open_decoded(
    path: Path, encoding: str, errors: str = "strict", newline: str | None = None
) -> Iterator[IO[str]]:
    """The file as text. Damage shows only as it is read, and is then reported too."""
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    try:
        with io.TextIOWrapper(open_bytes(path), codec, errors, newline) as file:
            yield file
    except UNREADABLE as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{shown(path)}: cannot be read ({cause}). Check the file.") from error


def inner_name(path: Path) -> str:
    """The name of the uncompressed file, in lower case. Its ending gives the format."""
    return _only_member(path).lower() if is_zip(path) else path.name.lower().removesuffix(".gz")


def _only_member(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if _is_data(name)]
            if len(names) == 1:
                archive.open(names[0]).close()  # This fails if it needs a password.
                return names[0]
    except (zipfile.BadZipFile, OSError, RuntimeError) as error:
        cause = "it needs a password" if "password" in str(error) else error
        raise InputError(f"{shown(path)}: cannot be unzipped ({cause}). Check it.") from error
    raise InputError(
        f"{shown(path)}: must hold one table, but holds {listed(names) or 'nothing'}. Unzip it, "
        "and name the file or folder to read."
    )


def _is_data(name: str) -> bool:
    """Folders do not count, nor do the hidden files that macOS adds."""
    return not (name.endswith("/") or PurePosixPath(name).name.startswith("."))
