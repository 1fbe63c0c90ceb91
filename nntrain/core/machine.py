"""What the machine offers, and settings that the whole process shares."""

import functools
import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from numbers import Integral
from pathlib import Path
from weakref import WeakSet

import psutil

from nntrain.core.errors import InputError

MOST_THREADS = 1024

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def available_cores() -> int:
    """The physical cores that this process may run on, within any container's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(min(allowed or 1, _physical_cores(), _core_quota())))


def thread_count(threads: int | None) -> int:
    """None, or -1 as in scikit-learn, stands for all the available cores."""
    if threads is None or threads == -1:
        return available_cores()
    if not isinstance(threads, Integral) or not 1 <= threads <= MOST_THREADS:
        raise InputError(
            f"threads must be a whole number from 1 to {MOST_THREADS}, or None for all cores, but "
            f"is {threads!r}."
        )
    return int(threads)


def memory_limit() -> int:
    return int(min(psutil.virtual_memory().total, _memory_quota()))


class ProcessLock:
    """Holds a reentrant `lock`. A forked child gets a new one, as its holder's thread is gone."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        _process_locks.add(self)


def _renew_locks() -> None:
    for holder in _process_locks:
        holder.lock = threading.RLock()


_process_locks: WeakSet[ProcessLock] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


class SharedSetting:
    """A change to a setting of the whole process, which lasts while any thread is inside.

    The first thread to enter makes the change, and the last to leave undoes it, so a program that
    uses nntrain finds its own setting again.
    """

    def __init__(self, change: Callable[[], AbstractContextManager[object]]) -> None:
        self._change, self._undo = change, ExitStack()
        self._busy, self._inside = ProcessLock(), 0

    def __enter__(self) -> None:
        with self._busy.lock:
            if not self._inside:
                self._undo.enter_context(self._change())
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._busy.lock:
            self._inside -= 1
            if not self._inside:
                self._undo.close()


@functools.cache
def _core_quota() -> float:
    found = [math.inf]
    for group in _control_groups("cpu"):
        numbers = _numbers_in(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(numbers) == 2 and min(numbers) > 0:
            found.append(numbers[0] / numbers[1])
    return min(found)


@functools.cache
def _memory_quota() -> float:
    names = "memory.max", "memory.limit_in_bytes"
    limits = (limit for group in _control_groups("memory") for limit in _numbers_in(group, *names))
    return min(limits, default=math.inf)


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's Linux control group and of all above it, as each can set a
    limit. Version 1 has a tree for each controller; version 2 has one tree, and names none.
    """
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(name.lstrip("/"))
                yield from (_GROUPS / controllers / part for part in (group, *group.parents))


def _numbers_in(folder: Path, *names: str) -> list[int]:
    numbers = []
    for name in names:
        with suppress(OSError, ValueError):  # It is absent, or says "max".
            numbers += [int(word) for word in (folder / name).read_text().split()]
    return numbers


@functools.cache
def _physical_cores() -> int:
    return psutil.cpu_count(logical=False) or os.cpu_count() or 1
