"""Notices and progress go to the `nntrain` logger, and the CLI shows them."""

import logging

notices = logging.getLogger("nntrain")


def report_progress(activity: str, done: int, total: int) -> None:
    notices.debug(activity, extra={"progress": (done, total)})
