"""What the machine offers: cores, memory, helper threads and BLAS."""

import ctypes
import functools
import math
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

_deciding = threading.Lock()
_limits: list[Any] = []


def available_cores() -> int:
    """The physical cores that this process may run on, within any container's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota, period = _container_limit("cpu.max") or (math.inf, 1)
    return max(1, int(min(allowed or 1, _physical_cores(), quota / period)))


def memory_limit() -> int:
    return min(psutil.virtual_memory().total, *_container_limit("memory.max"), sys.maxsize)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The setting is the whole process's: the first caller makes it, and the last one undoes it."""
    with _deciding:
        _limits.append(_limits[0] if _limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _deciding:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


def helpers(role: str) -> ThreadPoolExecutor:
    """Each role has threads of its own, so that work never waits behind those who watch a tape."""
    return _helpers(role, os.getpid())


@functools.cache
def sgemm_address() -> int:
    """That of the float32 matrix product in the OpenBLAS of NumPy's wheels; 0 with another BLAS."""
    found = (getattr(blas.dynlib, "scipy_cblas_sgemm64_", None) for blas in _blas().lib_controllers)
    return next((ctypes.cast(gemm, ctypes.c_void_p).value for gemm in found if gemm), 0) or 0


@functools.cache
def _helpers(role: str, _process: int) -> ThreadPoolExecutor:
    # One pool for each process, because threads do not survive a fork.
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix=f"nntrain-{role}")


@functools.cache
def _container_limit(name: str) -> list[int]:
    try:
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    except (OSError, ValueError):  # There is no container, or it says "max".
        return []


@functools.cache
def _physical_cores() -> int:
    return psutil.cpu_count(logical=False) or os.cpu_count() or 1


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
