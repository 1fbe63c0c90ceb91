"""From a traced function to a kernel."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nntrain.core.types import Array
from nntrain.engine import functions
from nntrain.engine.formulas.tracing import Trace, UntraceableError
from nntrain.engine.kernels import Kernel
from nntrain.engine.team import Team


class Formula:
    """An elementwise function as a loop. For example, with

        axpy = Formula(lambda x, y, a: [a * x + y], reads=["x", "y"], writes=["y"], numbers=["a"])

    `axpy(team, [x, y], [a])` does y[...] = a[0] * x + y. The arrays come in the order of `reads`,
    followed by those that are only written. Each number is a float64 array of one value, so that
    it can change between the times that a tape is played.
    """

    def __init__(
        self,
        function: Callable[..., Sequence[Any]],
        reads: Sequence[str],
        writes: Sequence[str],
        numbers: Sequence[str] = (),
    ) -> None:
        """Raises UntraceableError if `function` is not plain elementwise arithmetic."""
        trace, source = _traced(function, reads, writes, numbers)
        again, source_again = _traced(function, reads, writes, numbers)
        if (source, trace.constants) != (source_again, again.constants):
            raise UntraceableError("it does not do the same on every call")
        self.is_costly = trace.is_costly
        self.source = source
        self._constants = np.array(trace.constants)

    def __call__(self, team: Team, arrays: Sequence[Array], numbers: Sequence[Array] = ()) -> None:
        team.elementwise(_kernel(self.source), arrays, *numbers, self._constants)


def _traced(
    function: Callable[..., Sequence[Any]],
    reads: Sequence[str],
    writes: Sequence[str],
    numbers: Sequence[str],
) -> tuple[Trace, str]:
    trace = Trace()
    given = [trace.value(f"{name}[i]", varies=True) for name in reads]
    given += [trace.value(f"{name}[0]", varies=False) for name in numbers]
    try:
        results = [trace.number(trace.lifted(result)) for result in function(*given)]
    except UntraceableError:
        raise
    except Exception as error:  # If it is a bug, NumPy will raise it again, with the real arrays.
        raise UntraceableError(f"it needs real arrays ({error})") from error
    arrays = list(dict.fromkeys([*reads, *writes]))
    lines = [
        f"def loop({', '.join([*arrays, *numbers])}, constants):",
        f"    real = {arrays[0]}.dtype.type",
        *(f"    {name} = {expression}" for expression, name in trace.before.items()),
        f"    for i in range(len({arrays[0]})):",
        *(f"        {name} = {expression}" for expression, name in trace.inside.items()),
        *(f"        {name}[i] = {result}" for name, result in zip(writes, results, strict=True)),
    ]
    return trace, "\n".join(lines)


@functools.cache
def _kernel(source: str) -> Kernel:
    # Numba's cache needs a real file, and knows a function by its name.
    namespace: dict[str, Any] = {"__name__": __name__, "np": np, "functions": functions}
    exec(compile(source, __file__, "exec"), namespace)
    namespace["loop"].__qualname__ += hashlib.sha256(source.encode()).hexdigest()[:16]
    return Kernel(namespace["loop"])
