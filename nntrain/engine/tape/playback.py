"""Playing a tape from compiled code.

The code is an array of integers. Each call in it is a kernel's address, a count, and that many
words of arguments. A 0 ends a share, which is a list of calls for one thread.

The tape is played in phases, and a phase has one share for each thread. The main thread posts the
other threads' shares on the board, an array that they all watch. It runs its own share, and then
any share that is still unclaimed. So a helper thread that gets no core delays nothing, and the
result does not depend on which thread ran what.
"""

import os
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from nntrain.core.types import Array
from nntrain.engine.kernels import kernel

TICKET, _FAILED = 0, 1
_SPACING = 16  # Each thread's cell on the board has cache lines of its own.
_DONE, _CLAIMED = 0, -1
_LOOKS_BEFORE_YIELDING = 50_000


def new_board(threads: int) -> Array:
    return np.zeros(threads * _SPACING, np.int64)


def _cell(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    return builder.gep(
        context.make_array(signature.args[0])(context, builder, given[0]).data, given[1:2]
    )


def _atomic_read(_: Any, board: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.load_atomic(_cell(context, builder, signature, given), "acquire", 8)

    return types.int64(board, types.int64), lower


def _atomic_swap(_: Any, board: Any, index: Any, old: Any, new: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        cell = _cell(context, builder, signature, given)
        return builder.extract_value(builder.cmpxchg(cell, *given[2:], "seq_cst", "seq_cst"), 1)

    return types.boolean(board, *[types.int64] * 3), lower


def _call_entry(_: Any, code: Any, index: Any, entry: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        words = _cell(context, builder, signature, given)
        function = ir.FunctionType(ir.IntType(32), [words.type])
        return builder.call(builder.inttoptr(given[2], function.as_pointer()), [words])

    return types.int32(code, types.int64, types.int64), lower


_read, _swap, _call = map(intrinsic, (_atomic_read, _atomic_swap, _call_entry))
_give_way = types.ExternalFunction(
    "SwitchToThread" if os.name == "nt" else "sched_yield", types.int32()
)


@kernel
def _run(code: Array, board: Array, at: int) -> None:
    while code[at]:
        if _call(code, at + 2, code[at]) > 0:
            board[_FAILED] = at
            return
        at += 2 + code[at + 1]


@kernel
def _claim_and_run(code: Array, board: Array, thread: int) -> None:
    share = _read(board, thread * _SPACING)
    if share > 0 and _swap(board, thread * _SPACING, share, _CLAIMED):
        _run(code, board, share)
        _swap(board, thread * _SPACING, _CLAIMED, _DONE)


@kernel
def watch(code: Array, board: Array, thread: int, ticket: int) -> None:
    """Take this thread's shares until the ticket changes."""
    while _read(board, TICKET) == ticket:
        _claim_and_run(code, board, thread)
        _give_way()


@kernel
def play(code: Array, board: Array, phases: Array, times: int) -> Any:
    """Returns 0, or the place of a call that raised an error."""
    board[_FAILED] = 0
    for _ in range(times):
        for phase in range(len(phases)):
            for thread in range(1, phases.shape[1]):
                if phases[phase, thread]:
                    _swap(board, thread * _SPACING, _DONE, phases[phase, thread])
            _run(code, board, phases[phase, 0])
            for thread in range(1, phases.shape[1]):
                looks = 0
                while phases[phase, thread] and _read(board, thread * _SPACING) != _DONE:
                    _claim_and_run(code, board, thread)
                    looks += 1
                    if (
                        looks > _LOOKS_BEFORE_YIELDING
                    ):  # The helper may be waiting for this very core.
                        _give_way()
            if board[_FAILED]:
                return board[_FAILED]
    return 0
