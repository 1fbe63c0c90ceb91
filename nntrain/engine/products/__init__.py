"""Matrix products on one thread, in a form that a tape can hold."""

import numpy as np

from nntrain.core.machine import sgemm_address
from nntrain.core.types import Array
from nntrain.engine.tape import run


def multiply(a: Array, b: Array, out: Array) -> None:
    """out = a b, for matrices that agree in shape and lie apart.

    Where `a` or `b` is largely zeros, as after a relu, those terms are left out.
    """
    plain = all(m.dtype == np.float32 and m.flags.behaved for m in (a, b, out))
    laid_out = by_rows(out) and all(by_rows(factor) or by_rows(factor.T) for factor in (a, b))
    if plain and laid_out and sgemm_address():
        from nntrain.engine.products import routes  # It needs Numba, which is slow to import.

        routes.multiply(sgemm_address(), a, b, out)
    else:
        run(np.matmul, a, b, out)


def by_rows(matrix: Array) -> bool:
    """Whether each row lies in one piece, after the row before."""
    (down, right), item = matrix.strides, matrix.itemsize
    return bool(right == item and down >= item * matrix.shape[1] > 0)
