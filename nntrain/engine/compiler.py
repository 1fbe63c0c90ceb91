"""How Numba is set up for kernels. Importing this takes a while, so `kernels` does it late."""

import functools
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, event, sigutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from nntrain.core.notices import notices

# Not full fastmath, which assumes that no NaN exists and so would hide divergence.
_SETTINGS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
_SHARED_MODULES = "compiler", "kernels", "vectors", "primitives", "products/blas", "products/sparse"
_SOURCES = (Path(__file__).parent / f"{name}.py" for name in _SHARED_MODULES)
_SHARED = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))


@global_compiler_lock  # type: ignore[untyped-decorator]
@functools.cache
def dispatcher(function: Any, signature: str | None) -> Any:
    compiled = numba.njit(no_cfunc_wrapper=True, **_SETTINGS)(function)
    with suppress(RuntimeError):  # Neither the install folder nor the user's cache is writable.
        compiled._cache = _Cache(function)
    if signature is not None:
        compiled.compile(signature)
        compiled.disable_compile()
    return compiled


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's own misses edits to other files, and loads the whole compiler even for a hit."""

    def _index_key(self, *given: Any) -> Any:
        return super()._index_key(*given), _SHARED

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            found = self._load_overload(signature, context)
            # Two processes that save at once can leave one's code under the other's signature.
            wanted, _ = sigutils.normalize_signature(signature)
            return found if found and found.signature.args == tuple(wanted) else None


class _Announcer(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, _: Any) -> None:
        if not self.announced:
            self.announced = True
            notices.info("Compiling kernels for this processor. They are kept for next time.")

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
