"""What goes on a tape: kernel calls, groups of them that may run side by side, and Python."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from nntrain.engine.kernels import Kernel, recording

Work = Callable[[], object]
Call = partial[Any]


class Phase(NamedTuple):
    """A list of kernel calls for each thread. All of them end before whatever comes next."""

    shares: list[list[Call]]


def in_python(function: Callable[..., object], *arguments: Any) -> None:
    """Call a function that is not a kernel. A tape stops here, and calls it at every play."""
    if (calls := recording.get()) is None:
        function(*arguments)
    else:
        calls.append(partial(function, *arguments))


def fork(shares: Sequence[Work], otherwise: Work) -> None:
    """Put `shares` on the tape side by side. With no tape, or if they need Python, `otherwise`
    is called in their place.
    """
    if (calls := recording.get()) is not None:
        recorded = [_calls_of(share) for share in shares]
        if all(_is_kernel(call) for share in recorded for call in share):
            calls.append(Phase(recorded))
            return
    in_python(otherwise)


def record(work: Work) -> list[Phase | Call]:
    """Kernel calls come back inside phases, and calls to Python on their own."""
    return [Phase([[call]]) if _is_kernel(call) else call for call in _calls_of(work)]


def _calls_of(work: Work) -> list[Any]:
    calls: list[Any] = []
    token = recording.set(calls)
    try:
        work()
    finally:
        recording.reset(token)
    return calls


def _is_kernel(call: Phase | Call) -> bool:
    return isinstance(call, partial) and isinstance(call.func, Kernel)
