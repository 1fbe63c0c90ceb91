"""The decorator that turns a plain loop into machine code."""

import functools
import zlib
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar, cast

from numpy.typing import NDArray

from nntrain.errors import notices

Array = NDArray[Any]
Shape = tuple[int, ...]
Function = TypeVar("Function", bound=Callable[..., Any])

TINY = 1e-30
"""Kernels flush smaller values to zero: subnormal floats slow many processors a hundredfold."""

recording: ContextVar[list[Any] | None] = ContextVar("recording", default=None)
"""While a tape is being made, kernels do not run: their calls are added to this list."""

# Not full fastmath, which assumes that no NaN exists and so would hide divergence.
_SETTINGS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
_SHARED_FILES = "kernels.py", "lanes.py", "primitives.py"


def kernel(function: Function) -> Function:
    """Compile `function` with Numba when it is first called, and cache the result on disk.

    It may call what its own file, `lanes` and `primitives` define: the cache watches no others.
    """
    return cast(Function, Kernel(function))


class Kernel:
    """Imports Numba only once it is needed, as that takes a third of a second."""

    def __init__(self, function: Any, signature: str | None = None) -> None:
        """With a `signature`, that one version is compiled, and serves all calls that it can."""
        self.function, self.signature = function, signature

    def __call__(self, *arguments: Any) -> Any:
        if (calls := recording.get()) is None:
            return self.compiled(*arguments)
        return calls.append(functools.partial(self, *arguments))

    @functools.cached_property
    def compiled(self) -> Any:
        # The cache's files are named after the function, so an edit to a shared file is a miss.
        self.function.__qualname__ = f"{self.function.__name__}_{_shared_checksum():x}"
        jit = functools.partial(_numba().njit, self.signature, no_cfunc_wrapper=True, **_SETTINGS)
        try:
            return jit(cache=True)(self.function)
        except RuntimeError:  # Neither the install folder nor the user's cache folder is writable.
            return jit()(self.function)

    @property
    def _numba_type_(self) -> Any:
        """What Numba takes this object for, when another kernel calls it."""
        return _numba().typeof(self.compiled)


@functools.cache
def _shared_checksum() -> int:
    return zlib.crc32(b"".join(Path(__file__).with_name(n).read_bytes() for n in _SHARED_FILES))


@functools.cache
def _numba() -> Any:
    import numba
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        announced = False

        def on_start(self, _: Any) -> None:
            if not self.announced:
                self.announced = True
                notices.info("Compiling kernels for this processor. They are kept for next time.")

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Announcer())
    return numba
