"""Workers for independent jobs, such as fold members and trials: all are standard executors."""

import functools
import hashlib
import logging
import math
import multiprocessing
import os
import pickle
import platform
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import nntrain
from nntrain.core.errors import InputError, JobError, import_extra
from nntrain.core.notices import notices

_CONNECT_SECONDS = 5
_WORKER_SECONDS = 15
_REPLACEMENT_SECONDS = 120
_POLL_SECONDS = 0.2
_MOST_WINDOWS_WORKERS = 61  # The most that Python's process pool allows there.


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: Callable[[], int]
    share: Callable[[Any], Any]
    """Turns data into the argument that gives it to a job: None, where the job should read it."""
    require_some: Callable[[], None] = lambda: None
    """Raises an error if all the workers have been gone for long."""

    def finished[Result](self, jobs: Iterable[Future[Result]]) -> set[Future[Result]]:
        """Wait a moment for any of `jobs`, and return those that have ended."""
        if not (done := wait(jobs, _POLL_SECONDS, FIRST_COMPLETED).done):
            self.require_some()
        return done


@contextmanager
def local_threads(count: int) -> Iterator[Workers]:
    """Threads share the data and start at once. Kernels release the GIL, so they overlap."""
    if count == 1:
        yield Workers(_Inline(), lambda: 1, lambda data: data)
        return
    with ThreadPoolExecutor(count, thread_name_prefix="nntrain-job") as pool:
        yield Workers(pool, lambda: count, lambda data: data)


@contextmanager
def local_processes(count: int) -> Iterator[Workers]:
    """Processes start more slowly than threads, but small networks do not contend for the GIL."""
    if os.name == "nt":
        count = min(count, _MOST_WINDOWS_WORKERS)
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent)
    others = set(multiprocessing.active_children())
    try:
        yield Workers(pool, lambda: count, lambda _: None)
    except BrokenExecutor as error:
        raise JobError(
            "A worker was killed, perhaps for memory. Go on with fewer --workers."
        ) from error
    finally:
        for process in set(multiprocessing.active_children()) - others:
            process.kill()
        pool.shutdown(cancel_futures=True)


@contextmanager
def cluster(address: str) -> Iterator[Workers]:
    """An existing Dask cluster. Its scheduler runs a lost worker's jobs again."""
    distributed = import_extra("distributed", "tune", "--scheduler")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with warnings.catch_warnings(action="ignore"):
        try:
            client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(
                f"--scheduler {address}: no Dask scheduler answers there. Check the address and "
                "any TLS settings, or start one with: dask scheduler"
            ) from error
        with client:
            _require_ready(client, address)
            try:
                yield Workers(
                    client.get_executor(pure=False),
                    lambda: max(1, sum(client.nthreads().values())),
                    # As a task, unlike scattered data, it outlives the workers that hold it.
                    lambda data: client.submit(pickle.loads, pickle.dumps(data), pure=False),
                    _worker_watch(client, address),
                )
            except distributed.KilledWorker as error:
                raise JobError(
                    "One job has killed several workers. Give them more memory."
                ) from error
            except (distributed.comm.CommClosedError, CancelledError) as error:
                raise JobError(
                    f"The scheduler at {address} was lost. Restart it, and go on."
                ) from error


@functools.cache
def program_identity() -> str:
    """The version and a digest of the source, as two checkouts can share a version."""
    digest = hashlib.sha256()
    for path in sorted(Path(nntrain.__file__).parent.rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_text("utf-8").encode())
    return f"{nntrain.__version__}+{digest.hexdigest()[:8]}"


def _require_ready(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError:
        raise InputError(
            f"--scheduler {address}: has no workers. Run: dask worker {address}"
        ) from None
    fix = "Install the same versions of Python, Dask and nntrain on the scheduler and every worker."
    try:
        found = client.run(_identify) | {"the scheduler": client.run_on_scheduler(_identify)}
    except Exception as error:  # Whatever the other side raised, such as that nntrain is missing.
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"--scheduler {address}: does not match this machine ({cause}). {fix}"
        ) from error
    for name, ours in _identify().items():
        for who, versions in found.items():
            if (theirs := versions.get(name)) != ours:
                raise InputError(f"{who} runs {name} {theirs}, but this is {ours}. {fix}")


def _identify() -> dict[str, str]:
    """What must match for jobs to be passed. Dask's own check of this only warns."""
    python = ".".join(platform.python_version_tuple()[:2])
    return {"nntrain": program_identity(), "Python": python, "Dask": version("distributed")}


def _worker_watch(client: Any, address: str) -> Callable[[], None]:
    """Dask would wait for a worker for ever. This allows time for a lost one to be replaced."""
    gone_since = math.inf

    def require_some() -> None:
        nonlocal gone_since
        now = time.monotonic()
        gone_since = math.inf if client.nthreads() else min(gone_since, now)
        if now - gone_since > _REPLACEMENT_SECONDS:
            raise JobError(
                f"The scheduler at {address} has no worker left. Start one with: dask worker "
                f"{address}. Then go on with the study, or with --resume."
            )

    return require_some


def _follow_parent() -> None:
    """A worker leaves Ctrl-C and notices to its parent, and does not outlive it."""

    def watch() -> None:
        if (parent := multiprocessing.parent_process()) is not None:
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    notices.disabled = True
    threading.Thread(target=watch, daemon=True).start()


class _Inline(Executor):
    def submit[**Arguments, Result](
        self, job: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[Result]:
        future: Future[Result] = Future()
        future.set_result(job(*args, **kwargs))
        return future
