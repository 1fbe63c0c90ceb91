"""Storage for a data set's rows: in memory or, past a budget, in memory-mapped cache files."""

import functools
import hashlib
import json
import logging
import math
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from numpy.typing import DTypeLike

import nntrain
from nntrain.core.errors import InputError
from nntrain.core.files import locked, write_text
from nntrain.core.notices import notices
from nntrain.core.types import Array, Shape
from nntrain.core.wording import spell_bytes
from nntrain.data.dataset import Dataset
from nntrain.data.formats.images.folders import find_images
from nntrain.data.options import DataOptions
from nntrain.data.reading.schema import Schema

_ARRAYS = ("x", "y", "weights", "split_key")

Allocator = Callable[[Shape, DTypeLike], Array]


def cache_folder() -> Path:
    return Path(os.environ.get("NNTRAIN_CACHE") or platformdirs.user_cache_dir("nntrain"))


def spacious(shape: Shape, dtype: DTypeLike, memory_mb: float) -> Array:
    """Zeros in memory or, past the budget, in a file that is gone when they are."""
    if math.prod(shape) * np.dtype(dtype).itemsize <= memory_mb * 1e6 or not math.prod(shape):
        return np.zeros(shape, dtype)
    cache_folder().mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_folder()) as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def read_through_cache(
    options: DataOptions,
    settings: Any,
    read: Callable[[Allocator], tuple[Schema, Dataset]],
    parse_schema: Callable[[Any], Schema],
) -> tuple[Schema, Dataset]:
    """`read` asks its allocator for `x`. Rows past the budget are read only once.

    An entry is named by the source and the `settings` that read it, and holds digests of the source
    and of itself. If either has changed, it is replaced.
    """
    path = options.train.x
    if not isinstance(path, Path):
        return read(np.empty)
    entry = cache_folder() / _digest([nntrain.__version__, os.path.realpath(path), settings])
    index = entry / "index.json"
    paths = [*options.train.paths, *filter(None, [options.tokenizer])]
    # Rows that fit in memory never need this, so it is not worked out until it is asked for.
    source_digest = functools.cache(lambda: _digest(list(_file_checksums(paths))))
    if (found := _open(entry, source_digest, parse_schema)) is not None:
        return found

    with ExitStack() as writing, _recording_notices() as recorded:

        def allocate(shape: Shape, dtype: DTypeLike) -> Array:
            size = math.prod(shape) * np.dtype(dtype).itemsize
            if size <= options.memory_mb * 1e6:
                return np.empty(shape, dtype)
            source_digest()  # Before the rows are read, in case the source changes meanwhile.
            entry.mkdir(0o700, parents=True, exist_ok=True)
            writing.enter_context(locked(entry, wait=True))
            for stale in (index, *entry.glob("*.npy")):
                stale.unlink(missing_ok=True)
            if (free := shutil.disk_usage(entry).free) < 1.1 * size:
                raise InputError(
                    f"{options.train}: needs {spell_bytes(size)} of cache, but {entry.parent} has "
                    f"{spell_bytes(free)} free. Free some, or set NNTRAIN_CACHE to another folder."
                )
            notices.info(f"{options.train}: its {spell_bytes(size)} of rows are cached in {entry}")
            writing.push(lambda failed, *_: (entry / "x.npy").unlink() if failed else None)
            return np.lib.format.open_memmap(entry / "x.npy", "w+", dtype, shape)

        schema, data = read(allocate)
        if not isinstance(data.x, np.memmap):
            return schema, data
        if any(column.kind == "image" for column in schema.used):
            return schema, data  # The images may change while the table does not.
        data.x.flush()
        names = [name for name in _ARRAYS if getattr(data, name) is not None]
        for name in names[1:]:
            np.save(entry / f"{name}.npy", getattr(data, name))
        about = {
            "source": source_digest(),
            "rows": len(data),
            "arrays": names,
            "contents": {name: own.tolist() for name, own in data.contents.items()},
            "notices": recorded,
            "schema": schema.model_dump(mode="json"),
        }
        write_text(index, json.dumps(about | {"digest": _entry_digest(entry, about)}))
        return schema, _mapped(entry, about)


def _open(
    entry: Path, source_digest: Callable[[], str], parse_schema: Callable[[Any], Schema]
) -> tuple[Schema, Dataset] | None:
    try:
        about = json.loads((entry / "index.json").read_bytes())
        if about["source"] != source_digest() or about.pop("digest") != _entry_digest(entry, about):
            return None
        found = parse_schema(about["schema"]), _mapped(entry, about)
    except OSError, ValueError, LookupError, TypeError, AttributeError:
        return None  # It is absent or damaged, and is made again.
    for level, message in about["notices"]:
        notices.log(level, message)
    return found


def _mapped(entry: Path, about: dict[str, Any]) -> Dataset:
    arrays: dict[str, Any] = {
        name: np.asarray(np.load(entry / f"{name}.npy", "r"))[: about["rows"]]
        for name in about["arrays"]
    }
    contents = {name: np.array(own, object) for name, own in about["contents"].items()}
    return Dataset(**arrays, contents=contents)


def _entry_digest(entry: Path, about: dict[str, Any]) -> str:
    return _digest([about, *(_file_checksum(entry / f"{name}.npy") for name in about["arrays"])])


def _file_checksums(paths: list[Path]) -> Iterator[tuple[str, int]]:
    for path in paths:
        for file in find_images(path, quietly=True) if path.is_dir() else [path]:
            yield str(file), _file_checksum(file)


def _file_checksum(path: Path) -> int:
    """A CRC is enough to notice accidents, and is several times as fast as SHA-256."""
    checksum = 0
    with suppress(OSError), path.open("rb") as file:  # The reader will say why it cannot be read.
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:20]


@contextmanager
def _recording_notices() -> Iterator[list[tuple[int, str]]]:
    """Record the reader's notices, so that they can be repeated when the cache is used."""
    recorded: list[tuple[int, str]] = []

    def record(notice: logging.LogRecord) -> bool:
        if notice.levelno >= logging.INFO:
            recorded.append((notice.levelno, notice.getMessage()))
        return True

    notices.addFilter(record)
    try:
        yield recorded
    finally:
        notices.removeFilter(record)
