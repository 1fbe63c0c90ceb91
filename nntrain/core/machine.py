"""What the machine offers, and settings that the whole process shares."""

import functools
import math
import os
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

import psutil


def available_cores() -> int:
    """The physical cores that this process may run on, within any container's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota, period = _container_limit("cpu.max") or (math.inf, 1)
    return max(1, int(min(allowed or 1, _physical_cores(), quota / period)))


def memory_limit() -> int:
    return min(psutil.virtual_memory().total, *_container_limit("memory.max"), sys.maxsize)


class SharedSetting:
    """A change to a setting of the whole process, which lasts while any thread is inside.

    The first thread to enter makes the change, and the last to leave undoes it, so a program that
    uses nntrain finds its own setting again.
    """

    def __init__(self, change: Callable[[], AbstractContextManager[object]]) -> None:
        self._change, self._undo = change, ExitStack()
        self._lock, self._inside = threading.RLock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._undo.enter_context(self._change())
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._undo.close()


@functools.cache
def _container_limit(name: str) -> list[int]:
    try:
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    except (OSError, ValueError):  # There is no container, or it says "max".
        return []


@functools.cache
def _physical_cores() -> int:
    return psutil.cpu_count(logical=False) or os.cpu_count() or 1
