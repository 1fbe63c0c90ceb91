"""What goes on a tape: kernel calls, shares of them that may run side by side, and Python."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from nntrain.engine.kernels import Function, Kernel, recording

Work = Callable[[], object]
Call = partial[Any]


class Phase(NamedTuple):
    """Shares of kernel calls. All of them end before whatever comes next."""

    shares: list[list[Call]]


def kernels_only(function: Function) -> Function:
    """Promise that `function` reads and writes arrays only through kernels and `run`, and always
    makes the same calls for the same arguments. It may take views, but not use what kernels return.
    """
    # Not True, which functools.wraps would copy to a function that has promised nothing.
    function.kernels_only = function  # type: ignore[attr-defined]
    return function


def run(function: Callable[..., object], *arguments: Any) -> None:
    """Call any function. A tape looks inside one that is `kernels_only`, and stops for the rest."""
    plain = getattr(function, "__func__", function)
    if (calls := recording.get()) is None or getattr(plain, "kernels_only", None) is plain:
        function(*arguments)
    else:
        calls.append(partial(function, *arguments))


def fork(shares: Sequence[Work], in_python: Work) -> None:
    """Put `shares` on the tape side by side. With no tape, or if they need Python, use that."""
    if (calls := recording.get()) is not None:
        recorded = [_calls_of(share) for share in shares]
        if all(_is_kernel(call) for share in recorded for call in share):
            calls.append(Phase(recorded))
            return
    run(in_python)


def record(work: Work) -> list[Phase | Call]:
    """The calls that are left on their own are Python's."""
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
