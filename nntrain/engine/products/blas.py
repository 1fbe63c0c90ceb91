"""NumPy's BLAS, called from a kernel by its address. All matrices are float32."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from nntrain.core.types import Array
from nntrain.engine.kernels import kernel

_ROW_MAJOR, _PLAIN, _TRANSPOSED = 101, 111, 112


def _call_sgemm(_: Any, address: Any, sizes: Any, matrices: Any) -> Any:
    """cblas_sgemm with alpha = 1 and beta = 0.

    Sizes are passed as 64-bit integers. A BLAS that takes 32 bits reads the lower half of each.
    """

    def lower(context: Any, builder: Any, _: Any, given: Any) -> None:
        flip_a, flip_b, *mnk = (builder.extract_value(given[1], i) for i in range(5))
        a, lda, b, ldb, c, ldc = (builder.extract_value(given[2], i) for i in range(6))
        modes = (builder.trunc(i, ir.IntType(32)) for i in (a.type(_ROW_MAJOR), flip_a, flip_b))
        values = [*modes, *mnk, ir.FloatType()(1), a, lda, b, ldb, ir.FloatType()(0), c, ldc]
        function = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(given[0], function.as_pointer()), values)

    integers = types.UniTuple(types.int64, 5), types.UniTuple(types.int64, 6)
    return types.void(types.int64, *integers), lower


_sgemm = intrinsic(_call_sgemm)


@kernel
def by_blas(sgemm: int, a: Array, b: Array, c: Array) -> None:
    """c = a b. Each lies by rows or by columns."""
    if not _by_rows(c):
        a, b, c = b.T, a.T, c.T
    (m, k), n = a.shape, b.shape[1]
    flip_a, lda = (_PLAIN, a.strides[0]) if _by_rows(a) else (_TRANSPOSED, a.strides[1])
    flip_b, ldb = (_PLAIN, b.strides[0]) if _by_rows(b) else (_TRANSPOSED, b.strides[1])
    matrices = a.ctypes.data, lda // 4, b.ctypes.data, ldb // 4, c.ctypes.data, c.strides[0] // 4
    if m and n:
        _sgemm(sgemm, (flip_a, flip_b, m, n, k), matrices)


@kernel
def _by_rows(matrix: Array) -> Any:
    return matrix.strides[1] == 4 and matrix.strides[0] >= 4 * matrix.shape[1]
