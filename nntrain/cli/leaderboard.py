"""What a search shows: a live leaderboard on a terminal, and a line for each trial elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Group, RenderableType
from rich.live import Live

from nntrain.cli.terminal import messages, note, table, text
from nntrain.core.wording import spell_number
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
    keys = board.keys[: max(1, (messages.width - 24) // 8)]
    ends = [key.rpartition(".")[2] for key in keys]
    headers = [
        end if ends.count(end) == 1 else key.removeprefix("model.")
        for key, end in zip(keys, ends, strict=True)
    ]
    rows = (
        (
            f"{trial.number} (start)" if trial.remark else trial.number,
            text(spell_number(trial.score), "bold"),
            *map(trial.spelled, keys),
        )
        for trial in shown
    )
    return Group(table(["trial", board.metric, *headers], rows), text(board.tally(), "dim"))
