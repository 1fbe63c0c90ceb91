"""A tape: a recording turned into code, with stops wherever it needs Python."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from nntrain.core.types import Array
from nntrain.engine.kernels import recording
from nntrain.engine.tape.recording import Call, Phase, Work, record
from nntrain.engine.threads import helpers

_CALLS_BEFORE_RECORDING = 8


class Tape:
    def __init__(self, work: Work) -> None:
        """Record `work`, which runs nothing. It may take views of arrays, but must read and write
        them only through kernels and `in_python`, and cannot use what a kernel returns.
        """
        from nntrain.engine.tape import (  # They need Numba, which is slow to import.
            calling,
            playback,
        )

        items = record(work)
        self._playback = playback
        self._threads = max((len(i.shares) for i in items if isinstance(i, Phase)), default=1)
        self._calls: dict[int, Call] = {}
        """The calls by their place in the code. They keep alive the arrays that it points into."""
        code = [0]

        def write(share: Sequence[Call]) -> int:
            start = len(code)
            for call in share:
                self._calls[len(code)] = call
                entry, *words = calling.encoded(call.func, call.args)  # type: ignore[arg-type]
                code.extend([entry, len(words), *words])
            code.append(0)
            return start

        def starts(phase: Any) -> list[int]:
            return [*map(write, phase.shares), *[0] * (self._threads - len(phase.shares))]

        self._stages: list[Any] = []
        """Each is a table of phases for `playback`, or a call for Python."""
        for compiled, group in groupby(items, lambda item: isinstance(item, Phase)):
            if compiled:
                self._stages.append(np.array([*map(starts, group)], np.int64))
            else:
                self._stages += group
        self._code, self._board = np.array(code, np.int64), playback.new_board(self._threads)

    def play(self, times: int = 1) -> None:
        ticket = int(self._board[self._playback.TICKET])
        try:
            for thread in range(1, self._threads):
                helpers("tape").submit(
                    self._playback.watch, self._code, self._board, thread, ticket
                )
            if len(self._stages) == 1 and not callable(self._stages[0]):
                self._play_phases(self._stages[0], times)
                return
            for stage in self._stages * times:
                if callable(stage):
                    stage()
                else:
                    self._play_phases(stage, 1)
        finally:
            self._board[self._playback.TICKET] = ticket + 1  # This sends the helper threads away.

    def _play_phases(self, phases: Array, times: int) -> None:
        if failed := self._playback.play(self._code, self._board, phases, times):
            self._calls[failed]()  # Called from Python, it raises its own error.
            raise RuntimeError(f"{self._calls[failed]} failed.")


class Repeated:
    """A call that goes on a tape of its own once it has been made a few times."""

    def __init__(self, work: Work) -> None:
        self._work = work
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
