"""nntrain's helper threads, and keeping BLAS to one thread while they work.

BLAS's own threads wait for each other, and so slow to a crawl when another process takes a core.
How it divides a product also changes the rounding, so results would not repeat.
"""

import functools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from nntrain.core.machine import ProcessLock, SharedSetting


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Every thread that multiplies matrices enters this. The host's setting is put back after."""
    per_thread = [(library, library.num_threads) for library in _limited_by_thread()]
    with _limit_for_process:
        try:
            _limit_this_thread()
            yield
        finally:
            for library, threads in per_thread:
                library.set_num_threads(threads)


def helpers(role: str) -> ThreadPoolExecutor:
    """A pool for each role, so that no work waits behind the threads that watch a tape."""
    return _helpers(role, os.getpid())


@functools.cache
def blas_libraries() -> list[Any]:
    """threadpoolctl's controllers for the BLAS libraries that are loaded."""
    from threadpoolctl import ThreadpoolController

    with _finding.lock:
        return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@functools.cache
def _helpers(role: str, _process: int) -> ThreadPoolExecutor:
    # One pool for each process, because threads do not survive a fork.
    return ThreadPoolExecutor(os.cpu_count(), f"nntrain-{role}", _limit_this_thread)


@functools.cache
def _limited_by_thread() -> list[Any]:
    """For MKL, and for any BLAS built on OpenMP, each thread has a limit of its own."""
    return [
        library
        for library in blas_libraries()
        if library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"
    ]


def _limit_this_thread() -> None:
    for library in _limited_by_thread():
        library.set_num_threads(1)


@contextmanager
def _limiting_the_process() -> Iterator[None]:
    libraries = (library for library in blas_libraries() if library not in _limited_by_thread())
    found = [(library, threads) for library in libraries if (threads := library.num_threads) != 1]
    for library, _ in found:
        _set_for_process(library, 1)
    try:
        yield
    finally:
        for library, threads in found:
            _set_for_process(library, threads)


def _set_for_process(library: Any, threads: int) -> None:
    """threadpoolctl silently ignores all threads but the first that set OpenBLAS's limit. Here any
    thread may be the first to enter or the last to leave, so none is allowed to own the limit.
    """
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    library.set_num_threads(threads)
    release(force=True)


_finding = ProcessLock()
_limit_for_process = SharedSetting(_limiting_the_process)
