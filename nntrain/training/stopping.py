"""Stopping safely on Ctrl-C and SIGTERM."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from nntrain.core.notices import notices
from nntrain.training.observers import Supervisor


@contextmanager
def stopping_on_signals(supervisor: Supervisor) -> Iterator[None]:
    """The first signal lets the step under way end. A second one stops at once."""

    def stop(*_: object) -> None:
        if supervisor.stopping:
            raise KeyboardInterrupt
        supervisor.stopping = True
        # A handler may have interrupted the logger, so another thread must speak.
        message = "Stopping after this step. Press Ctrl-C again to stop at once."
        threading.Thread(target=notices.warning, args=(message,)).start()

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                restore.callback(
                    signal.signal, number, signal.signal(number, stop) or signal.SIG_DFL
                )
        yield
