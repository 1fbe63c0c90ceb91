"""The decorator that turns a plain loop into machine code, and the arrays that it works on."""

import functools
import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from nntrain.core.types import Array, Shape

CACHE_LINE = 64
"""In bytes. The widest vector is as long, and is slow where it straddles two."""

recording: ContextVar[list[Any] | None] = ContextVar("recording", default=None)
"""While a tape is being made, kernels do not run: their calls are added to this list."""


def aligned(shape: Shape, dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line. Pages that are never touched take no memory."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` with Numba when it is first called, and cache the result on disk.

    It may call kernels of its own file, and of the files that `compiler` lists as shared. The cache
    would not notice an edit to any other file.
    """
    return cast(Function, Kernel(function))


def variant(function: Any, name: str, signature: str | None = None) -> Kernel:
    """One of several kernels that a closure makes with different constants."""
    function.__qualname__ += name  # The cache tells kernels apart by their names.
    return Kernel(function, signature)


class Kernel:
    """A compiled function. It imports Numba only when first called, as that import is slow."""

    def __init__(self, function: Any, signature: str | None = None) -> None:
        """With a `signature`, that one version is compiled, and serves all calls that it can."""
        self.function, self.signature = function, signature

    def __call__(self, *arguments: Any) -> Any:
        if (calls := recording.get()) is None:
            return self.compiled(*arguments)
        return calls.append(functools.partial(self, *arguments))

    @functools.cached_property
    def compiled(self) -> Any:
        from nntrain.engine.compiler import dispatcher

        return dispatcher(self.function, self.signature)

    @property
    def _numba_type_(self) -> Any:
        """What Numba takes this object for, when another kernel calls it."""
        return self.compiled._numba_type_
