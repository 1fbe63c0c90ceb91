"""Matrix products on one thread, in a form that a tape can hold."""

import numpy as np

from nntrain.kernels import Array
from nntrain.machine import sgemm_address
from nntrain.tape import run


def multiply(a: Array, b: Array, out: Array) -> None:
    """out = a b. Where `a` or `b` is largely zeros, as after a relu, those terms are left out."""
    laid_out = _by_rows(out) and all(_by_rows(factor) or _by_rows(factor.T) for factor in (a, b))
    if not laid_out or not sgemm_address():
        run(np.matmul, a, b, out)
        return
    if a.shape[1] != len(b) or (len(a), b.shape[1]) != out.shape:
        raise ValueError(f"cannot multiply {a.shape} by {b.shape} into {out.shape}")
    from nntrain.products import routes  # It needs Numba, which is slow to import.

    routes.multiply(sgemm_address(), a, b, out)


def _by_rows(matrix: Array) -> bool:
    plain = matrix.ndim == 2 and matrix.dtype == np.float32 and matrix.flags.behaved
    return bool(plain and matrix.strides[1] == 4 and matrix.strides[0] >= 4 * matrix.shape[1] > 0)
