"""Matrix products on one thread, in a form that a tape can hold."""

import numpy as np

from nntrain.core.types import Array
from nntrain.engine.products.linking import sgemm_address
from nntrain.engine.products.single import row_times, row_times_transposed
from nntrain.engine.tape import in_python


def multiply(a: Array, b: Array, out: Array) -> None:
    """out = a b, for matrices that agree in shape and lie apart.

    Where `a` or `b` is largely zeros, as after a relu, those terms are left out.
    """
    plain = all(m.dtype == np.float32 and m.flags.behaved for m in (a, b, out))
    laid_out = by_rows(out) and all(by_rows(factor) or by_rows(factor.T) for factor in (a, b))
    one_row = len(a) == 1 and plain and a.flags.c_contiguous and out.flags.c_contiguous
    if one_row and b.flags.c_contiguous:
        row_times(a[0], b, out[0])
    elif one_row and b.flags.f_contiguous:
        row_times_transposed(a[0], b.T, out[0])
    elif plain and laid_out and sgemm_address():
        from nntrain.engine.products import routes  # It needs Numba, which is slow to import.

        routes.multiply(sgemm_address(), a, b, out)
    else:
        in_python(np.matmul, a, b, out)


def by_rows(matrix: Array) -> bool:
    """Whether each row lies in one piece, after the row before."""
    (down, right), item = matrix.strides, matrix.itemsize
    return bool(right == item and down >= item * matrix.shape[1] > 0)
