"""The command line: parse, call, show, exit."""

import _thread
import atexit
import gc
import io
import logging
import os
import sys
import threading
from collections.abc import Sequence

from nntrain.core.errors import InputError, Interrupted, JobError, PluginError
from nntrain.core.notices import notices


def main(arguments: Sequence[str] | None = None) -> None:
    from typer.main import get_command

    from nntrain.cli.commands import app

    # The imports make very many objects and no garbage: sweeping them, also at exit, is wasted.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # What is redirected is UTF-8 in any locale.
            stream.reconfigure(
                encoding=None if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    sys.unraisablehook = _repeat_lost_interrupt
    handler = _NoticeHandler()
    notices.addHandler(handler)
    notices.setLevel(logging.DEBUG)
    try:
        get_command(app).main(arguments, prog_name="nntrain")
    except SystemExit as leaving:
        # Typer turns Ctrl-C into an exit, and the message with the way to resume lies behind it.
        cause: BaseException | None = leaving
        while cause is not None and not isinstance(cause, Interrupted):
            cause = cause.__context__
        if cause is not None:
            _say(str(cause), "yellow")
        raise
    except InputError as error:
        _leave(str(error), 2)
    except PluginError as error:
        if os.environ.get("NNTRAIN_TRACEBACK"):
            raise
        _leave(str(error), 1)
    except JobError as error:
        _leave(str(error), 1)
    except MemoryError:
        _leave("The machine ran out of memory. Use a smaller model or batch, or less data.", 1)
    except OSError as error:
        _leave(f"{error.filename or 'Output'}: {error.strerror or error}.", 2)
    except Exception as error:
        from nntrain.config.plugins import blame_plugin

        if (fault := blame_plugin(error)) is None or os.environ.get("NNTRAIN_TRACEBACK"):
            raise
        _leave(f"{fault} Fix the plugin; nntrain gradcheck can help.", 1)
    finally:
        notices.removeHandler(handler)
        notices.setLevel(logging.NOTSET)


def _repeat_lost_interrupt(unraisable: sys.UnraisableHookArgs) -> None:
    """Python drops a Ctrl-C that falls within one of the compiler's callbacks."""
    if unraisable.exc_type is KeyboardInterrupt:
        threading.Timer(0.02, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(unraisable)


class _NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if progress := getattr(record, "progress", None):
            from nntrain.cli.terminal import show_progress

            show_progress(record.getMessage(), *progress)
        else:
            _say(record.getMessage(), "yellow" if record.levelno > logging.INFO else "dim")


def _say(message: str, style: str) -> None:
    from nntrain.cli.terminal import note

    note(message, style)


def _leave(message: str, status: int) -> None:
    _say(message, "red")
    sys.exit(status)
