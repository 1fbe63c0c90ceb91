"""Results go to stdout, and everything else to stderr. Users' text always stays text."""

import json
import re
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console, RenderableType
from rich.control import Control
from rich.segment import ControlType
from rich.table import Table
from rich.text import Text

results = Console(markup=False, highlight=False, emoji=False)
messages = Console(markup=False, highlight=False, emoji=False, stderr=True)

_progress_due: dict[str, float] = {}
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def text(content: object, style: str = "") -> Text:
    """Escape codes and other controls are shown, not obeyed."""
    return Text(_CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(content)), style)


def note(message: str, style: str = "") -> None:
    messages.print(text(message, style), soft_wrap=not messages.is_terminal)


def show_progress(activity: str, done: int, total: int) -> None:
    """A line that rewrites itself on a terminal; elsewhere, a line now and then."""
    now = time.monotonic()
    due = _progress_due.setdefault(activity, now + (0 if messages.is_terminal else 5))
    if done == total:
        del _progress_due[activity]
    elif now >= due:
        _progress_due[activity] = now + (0.1 if messages.is_terminal else 5)
    else:
        return
    line = f"{activity}: {done:,} of {total:,}"
    if messages.is_terminal:
        messages.control(Control((ControlType.ERASE_IN_LINE, 2)))
        messages.print("" if done == total else line, end="")
        messages.control(Control(ControlType.CARRIAGE_RETURN))
    elif done < total:
        note(line)


def show(*items: RenderableType) -> None:
    for item in items:
        is_line = isinstance(item, str | Text)
        results.print(
            text(item) if isinstance(item, str) else item,
            soft_wrap=is_line and not results.is_terminal,
        )


def stream(pieces: Iterable[str]) -> None:
    """Write each piece as it comes. A file gets exactly the text, in UTF-8."""
    to_terminal = sys.stdout.isatty()
    for piece in pieces:
        if to_terminal:
            sys.stdout.write("\t".join(text(part).plain for part in piece.split("\t")))
        else:
            sys.stdout.buffer.write(piece.encode(errors="replace"))
        sys.stdout.flush()
    if to_terminal:
        print()


def show_json(value: Any, indent: int | None = None) -> None:
    print(json.dumps(value, indent=indent, allow_nan=False))


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> Table:
    """The first `left` columns hold words, and the rest numbers."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        grid.add_column(text(header), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in row))
    return grid
