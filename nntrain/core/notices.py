"""Notices and progress go to the `nntrain` logger, and the CLI shows them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

notices = logging.getLogger("nntrain")


def report_progress(activity: str, done: int, total: int) -> None:
    notices.debug(activity, extra={"progress": (done, total)})


@contextmanager
def quietly() -> Iterator[None]:
    """For work that is done a second time, and whose notices have been given."""

    def refuse(_: logging.LogRecord) -> bool:
        return False

    notices.addFilter(refuse)
    try:
        yield
    finally:
        notices.removeFilter(refuse)
