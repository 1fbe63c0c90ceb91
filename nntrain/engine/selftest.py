"""A test that runs once for each install, before the fast engine is trusted."""

import functools
import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import get_args

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.notices import notices
from nntrain.core.types import Array, Engine
from nntrain.engine.kernels import kernel
from nntrain.engine.products import multiply
from nntrain.engine.tape import Tape
from nntrain.engine.team import Team
from nntrain.engine.threads import single_threaded_blas


def usable_engine(wanted: Engine) -> Engine:
    """The engine that was asked for or, if the fast one does not work here, NumPy."""
    if wanted not in get_args(Engine):
        raise InputError(f'engine must be "fast" or "numpy", but is {wanted!r}.')
    return "fast" if wanted == "fast" and _fast_engine_works() else "numpy"


def _passes_once(test: Callable[[], bool]) -> bool:
    """Run `test`, unless it has passed before with the same source files and libraries."""
    from nntrain.engine.compiler import cache_folder  # It needs Numba, which is slow to import.

    if (folder := cache_folder()) is None:
        return test()
    record = folder / "selftest.passed"
    with suppress(OSError):
        if record.read_bytes() == _installation():
            return True
    if passed := test():
        with suppress(OSError):
            record.write_bytes(_installation())
    return passed


@functools.cache
def _fast_engine_works() -> bool:
    try:
        if _passes_once(_tapes_work):
            return True
        cause = "it gave wrong results"
    except Exception as error:  # Another Numba may differ from the one expected in any way.
        cause = f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')}"
    notices.warning(
        f"The fast engine failed its self-test ({cause}), so the slower NumPy engine is used. "
        "Reinstall nntrain, to get a version of Numba that it supports."
    )
    return False


def _tapes_work() -> bool:
    """Use each of Numba's internals that the engine relies on: its calling convention, its errors,
    atomic operations between threads, explicit vectors, and a call to BLAS by address.
    """
    a, b = np.random.default_rng(0).standard_normal((2, 256, 256), np.float32)
    sparse, products, log = a * (a > 1), np.zeros((2, 256, 256), np.float32), np.zeros(2)

    def work() -> None:
        factors = a, sparse
        Team(2).split(2, lambda index, _: multiply(factors[index], b, products[index]))
        _add_arguments(log, 2, 0.25, True, (8, 16))

    with single_threaded_blas():
        tape = Tape(work)
        tape.play()
        with suppress(OverflowError):
            tape.play(5)
        right = np.allclose(products, [a @ b, sparse @ b], atol=1e-2)
    return right and log.tolist() == [2, 2 * 27.25]


@kernel
def _add_arguments(log: Array, whole: int, real: float, flag: bool, pair: tuple[int, int]) -> None:
    if log[0] == 2:
        raise OverflowError
    log[0] += 1
    log[1] += whole + real + flag + pair[0] + pair[1]


@functools.cache
def _installation() -> bytes:
    """A digest that changes when the engine or a library under it does."""
    import llvmlite

    from nntrain.engine.compiler import settings

    files = [*Path(__file__).parent.glob("*.py"), *Path(__file__).parent.glob("tape/*.py")]
    files.append(Path(np.__file__))
    stamps = sorted((file.name, file.stat().st_mtime_ns, file.stat().st_size) for file in files)
    return hashlib.sha256(repr((stamps, llvmlite.__version__, settings())).encode()).digest()
