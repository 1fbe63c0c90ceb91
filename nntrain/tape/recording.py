"""What goes on a tape: kernel calls, shares of them that may run side by side, and Python."""

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from nntrain.kernels import Function, Kernel, recording
from nntrain.machine import helpers

Work = Callable[[], object]
_CALLS_BEFORE_RECORDING = 8


def kernels_only(function: Function) -> Function:
    """Promise that `function` reads and writes arrays only through kernels and `run`, and always
    makes the same calls for the same arguments. It may take views, but not use what kernels return.
    """
    function.kernels_only = True  # type: ignore[attr-defined]
    return function


def run(function: Callable[..., object], *arguments: Any) -> None:
    """Call any function. A tape looks inside one that is `kernels_only`, and stops for the rest."""
    if (calls := recording.get()) is None or hasattr(function, "kernels_only"):
        function(*arguments)
    else:
        calls.append(partial(function, *arguments))


class _Fork(NamedTuple):
    shares: list[list[Any]]


def fork(shares: Sequence[Work], in_python: Work) -> None:
    """Put `shares` on the tape side by side. With no tape, or if they need Python, use that."""
    if (calls := recording.get()) is not None:
        recorded = _Fork([_recorded(share) for share in shares])
        if all(map(_is_compiled, itertools.chain(*recorded.shares))):
            calls.append(recorded)
            return
    run(in_python)


class Tape:
    def __init__(self, work: Work) -> None:
        """`work` must be as `kernels_only` says. Recording it runs nothing."""
        from nntrain.tape import calling, playback  # They need Numba, which is slow to import.

        self._playback = playback
        code = [0]
        self._calls: dict[int, Work] = {}
        """By their place in the code. They also keep alive the arrays that it points into."""

        def write(calls: Sequence[Any]) -> int:
            start = len(code)
            for call in calls:
                self._calls[len(code)] = call
                entry, *words = calling.encoded(call.func, call.args)
                code.extend([entry, len(words), *words])
            code.append(0)
            return start

        items = _recorded(work)
        self._seats = max((len(i.shares) for i in items if isinstance(i, _Fork)), default=1)
        self._stages: list[Any] = []
        for compiled, group in itertools.groupby(items, _is_compiled):
            if compiled:
                shares = (item.shares if isinstance(item, _Fork) else [[item]] for item in group)
                phases = [[*map(write, own), *[0] * (self._seats - len(own))] for own in shares]
                self._stages.append(np.array(phases, np.int64))
            else:
                self._stages += group
        self._code = np.array(code, np.int64)
        self._board = playback.new_board(self._seats)

    def play(self, times: int = 1) -> None:
        playback, code, board = self._playback, self._code, self._board
        rounds, repeats = (1, times) if len(self._stages) == 1 else (times, 1)
        try:
            for seat in range(1, self._seats):
                helpers().submit(playback.watch, code, board, seat, int(board[playback.TICKET]))
            for _ in range(rounds):
                for stage in self._stages:
                    if callable(stage):
                        for _ in range(repeats):
                            stage()
                    elif failed := playback.play(code, board, stage, repeats):
                        self._calls[failed]()  # Called from Python, it raises its own error.
                        raise RuntimeError(f"{self._calls[failed]} failed.")
        finally:
            board[playback.TICKET] += 1


class Repeated:
    """A call that goes on a tape of its own once it has been made a few times."""

    def __init__(self, function: Callable[..., object], *arguments: Any) -> None:
        self._work = partial(run, function, *arguments)
        self._calls = 0

    def __call__(self) -> None:
        self._calls += 1
        if self._calls <= _CALLS_BEFORE_RECORDING or recording.get() is not None:
            self._work()
        else:
            self._tape.play()

    @cached_property
    def _tape(self) -> Tape:
        return Tape(self._work)


def _recorded(work: Work) -> list[Any]:
    calls: list[Any] = []
    token = recording.set(calls)
    try:
        work()
    finally:
        recording.reset(token)
    return calls


def _is_compiled(item: Any) -> bool:
    return isinstance(item, _Fork) or isinstance(item.func, Kernel)
