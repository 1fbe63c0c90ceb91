"""What a search shows: a live leaderboard on a terminal, and a line for each trial elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Group, RenderableType
from rich.live import Live

from nntrain.cli.terminal import messages, note, table, text
from nntrain.core.wording import counted, spell_number
from nntrain.runs.study import Board, TrialRecord

_PLACES = 8


@contextmanager
def watching_study() -> Iterator[Callable[[Board], None]]:
    reported: set[int] = set()
    live = Live(console=messages, auto_refresh=False, transient=True)

    def on_change(board: Board) -> None:
        for trial in board.trials:
            if trial.state != "running" and trial.number not in reported:
                reported.add(trial.number)
                if trial.state == "failed" or not messages.is_terminal:
                    note(_trial_line(trial, board.metric))
        if messages.is_terminal:
            live.start()
            live.update(describe_board(board), refresh=True)

    try:
        yield on_change
    finally:
        live.stop()


def _trial_line(trial: TrialRecord, metric: str) -> str:
    parts = [f"trial {trial.number} {trial.state}"]
    if trial.state == "complete":
        parts.append(f"{metric} {spell_number(trial.score)}")
    if trial.remark:
        parts.append(trial.remark)
    return "  ".join(parts)


def describe_board(board: Board) -> RenderableType:
    ranked = board.ranked()
    shown = [trial for place, trial in enumerate(ranked) if place < _PLACES or trial.remark]
    ends = [key.rpartition(".")[2] for key in board.keys]
    keys, headers, room = [], [], messages.width - 24
    for key, end in zip(board.keys, ends, strict=True):
        header = end if ends.count(end) == 1 else key.removeprefix("model.")
        width = 2 + max(map(len, [header, *(trial.spelled(key) for trial in shown)]))
        if width <= room:  # A narrower column would break its words.
            keys.append(key)
            headers.append(header)
            room -= width
    rows = (
        (
            f"{trial.number} (start)" if trial.remark else trial.number,
            text(spell_number(trial.score), "bold"),
            *map(trial.spelled, keys),
        )
        for trial in shown
    )
    tally = board.tally()
    if hidden := len(board.keys) - len(keys):
        tally += f". {counted(hidden, 'more setting')} would not fit: see --json"
    return Group(table(["trial", board.metric, *headers], rows), text(tally, "dim"))
