"""The product of one row with a matrix. BLAS's general product would first copy the matrix."""

from nntrain.core.types import Array
from nntrain.engine.kernels import kernel
from nntrain.engine.primitives import clear


@kernel
def row_times(a: Array, b: Array, c: Array) -> None:
    """c = a b. Four rows of b are added at a time, so that c is read and written less often."""
    clear(c)
    fours = len(a) - len(a) % 4
    for k in range(0, fours, 4):
        a0, a1, a2, a3 = a[k], a[k + 1], a[k + 2], a[k + 3]
        for j in range(len(c)):
            c[j] += a0 * b[k, j] + a1 * b[k + 1, j] + a2 * b[k + 2, j] + a3 * b[k + 3, j]
    for k in range(fours, len(a)):
        for j in range(len(c)):
            c[j] += a[k] * b[k, j]


@kernel
def row_times_transposed(a: Array, b: Array, c: Array) -> None:
    """c = a b'."""
    for j in range(len(c)):
        total = c.dtype.type(0)
        for k in range(len(a)):
            total += a[k] * b[j, k]
        c[j] = total
