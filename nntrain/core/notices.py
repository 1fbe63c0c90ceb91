"""Notices and progress go to the `nntrain` logger, and the CLI shows them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

notices = logging.getLogger("nntrain")
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def report_progress(activity: str, done: int, total: int) -> None:
    notices.debug(activity, extra={"progress": (done, total)})


@contextmanager
def collecting() -> Iterator[list[str]]:
    """The notices that this thread or task gives meanwhile go into a list, and nowhere else."""
    found: list[str] = []
    with _collected.set(found):
        yield found


def _is_shown(record: logging.LogRecord) -> bool:
    if (found := _collected.get()) is not None and record.levelno >= logging.INFO:
        found.append(record.getMessage())
    return found is None


notices.addFilter(_is_shown)
