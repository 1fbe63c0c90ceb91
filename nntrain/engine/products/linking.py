"""Finding the address of the float32 matrix product in whichever BLAS NumPy uses."""

import ctypes
import functools
from collections.abc import Iterator
from importlib import import_module

from nntrain.core.notices import notices
from nntrain.engine.threads import blas_libraries

_NAMES = (
    "scipy_cblas_sgemm64_",  # NumPy's wheels
    "cblas_sgemm$NEWLAPACK$ILP64",  # Accelerate, on macOS
    "cblas_sgemm$NEWLAPACK",
    "cblas_sgemm64_",
    "scipy_cblas_sgemm",
    "cblas_sgemm",  # OpenBLAS, MKL, BLIS and FlexiBLAS, as conda-forge and Linux systems build them
)


@functools.cache
def sgemm_address() -> int:
    """The address, or 0 if NumPy has no BLAS that can be found."""
    for library in _libraries():
        for name in _NAMES:
            if (function := getattr(library, name, None)) is not None:
                return ctypes.cast(function, ctypes.c_void_p).value or 0
    notices.warning(
        "NumPy's BLAS was not found, so matrix products are slower than they could be. "
        "NumPy from PyPI or conda-forge has one."
    )
    return 0


def _libraries() -> Iterator[ctypes.CDLL]:
    # A search of NumPy's own library goes on into those that it links to, except on Windows.
    yield ctypes.CDLL(import_module("numpy._core._multiarray_umath").__file__)
    yield from (library.dynlib for library in blas_libraries())
