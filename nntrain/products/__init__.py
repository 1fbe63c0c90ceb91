"""Matrix products on one thread, in a form that a tape can hold."""

import numpy as np

from nntrain.kernels import Array
from nntrain.machine import sgemm_address
from nntrain.tape import run


def multiply(a: Array, b: Array, out: Array) -> None:
    """out = a b. Where `a` or `b` is largely zeros, as after a relu, those terms are left out."""
    if not (
        _by_rows(out) and all(_by_rows(m) or _by_rows(m.T) for m in (a, b)) and sgemm_address()
    ):
        run(np.matmul, a, b, out)
        return
    if (len(a), len(b)) != (len(out), a.shape[1]) or b.shape[1] != out.shape[1]:
        raise ValueError(f"cannot multiply {a.shape} by {b.shape} into {out.shape}")
    from nntrain.products import routes  # It needs Numba, which is slow to import.

    routes.multiply(sgemm_address(), a, b, out)


def _by_rows(matrix: Array) -> bool:
    if (
        matrix.ndim != 2
        or matrix.dtype != np.float32
        or not matrix.size
        or not matrix.flags.behaved
    ):
        return False
    return bool(matrix.strides[1] == 4 and matrix.strides[0] >= 4 * matrix.shape[1])
