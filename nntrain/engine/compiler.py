"""How Numba is set up for kernels. Importing this takes a while, so `kernels` does it late."""

import functools
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, sigutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from nntrain.core.notices import notices

# Not full fastmath, which assumes that no NaN exists and so would hide divergence.
_SETTINGS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
_SHARED_MODULES = (
    *("compiler", "kernels", "vectors", "primitives", "functions", "draws"),
    *("products/blas", "products/panels", "products/single", "products/sparse"),
)
_SOURCES = (Path(__file__).parent / f"{name}.py" for name in _SHARED_MODULES)
_SHARED = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))

if hasattr(os, "register_at_fork"):  # A child that is forked during a compile could never compile.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@global_compiler_lock  # type: ignore[untyped-decorator]
@functools.cache
def dispatcher(function: Any, signature: str | None) -> Any:
    compiled = numba.njit(no_cfunc_wrapper=True, **_SETTINGS)(function)
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:  # Neither the install folder nor the user's cache is writable.
        _announce("No folder for them is writable: set NUMBA_CACHE_DIR to keep them.")
    if signature is not None:
        compiled.compile(signature)
        compiled.disable_compile()
    return compiled


@functools.cache
def cache_folder() -> Path | None:
    """Where compiled kernels are kept, if there is such a place."""
    try:
        return Path(_Cache(_announce.__wrapped__).cache_path)
    except RuntimeError:
        return None


def settings() -> tuple[Any, ...]:
    """What decides the machine code, apart from its source."""
    config = numba.config
    return numba.__version__, config.BOUNDSCHECK, config.DISABLE_JIT, config.CPU_NAME


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's own cache misses edits to other files, and loads the whole compiler for a hit."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        name, stamp = self._impl.filename_base, self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, name, stamp)

    def _index_key(self, *given: Any) -> Any:
        return super()._index_key(*given), _SHARED, settings()

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            found = self._load_overload(signature, context)
            # Two processes that save at once can leave one's code under the other's signature.
            wanted, _ = sigutils.normalize_signature(signature)
            if found and found.signature.args == tuple(wanted):
                return found
        _announce("They are kept for next time.")
        return None


class _CheckedFiles(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Damaged machine code would crash the process. So each file ends in a checksum, and one that
    does not match counts as absent, and is written again.
    """

    @contextmanager
    def _open_for_write(self, path: str) -> Iterator[io.BytesIO]:
        yield (content := io.BytesIO())
        with super()._open_for_write(path) as file:
            file.write(content.getvalue() + _checksum(content.getvalue()))

    def _load_index(self) -> Any:
        return super()._load_index() if _is_whole(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_whole(self._data_path(name)) else None


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content, 1).to_bytes(4)  # From 1, so that a file of zeros does not match.


def _is_whole(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return content[-4:] == _checksum(content[:-4])


@functools.cache
def _announce(outlook: str) -> None:
    notices.info(f"Compiling kernels for this processor. {outlook}")
