"""NumPy's BLAS, called from a kernel by its address. All matrices are float32."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from nntrain.kernels import Array, kernel

_ROW_MAJOR, _PLAIN, _TRANSPOSED = 101, 111, 112


def _call_sgemm(_: Any, address: Any, sizes: Any, matrices: Any) -> Any:
    """cblas_sgemm with 64-bit integers, alpha = 1 and beta = 0."""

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
    """c = a b. `c` lies by rows, and each factor by rows or by columns."""
    (m, k), n = a.shape, b.shape[1]
    flip_a = a.strides[1] != 4 or a.strides[0] < 4 * k
    flip_b = b.strides[1] != 4 or b.strides[0] < 4 * n
    sizes = _TRANSPOSED if flip_a else _PLAIN, _TRANSPOSED if flip_b else _PLAIN, m, n, k
    lda, ldb, ldc = a.strides[int(flip_a)] // 4, b.strides[int(flip_b)] // 4, c.strides[0] // 4
    if m and n:
        _sgemm(sgemm, sizes, (a.ctypes.data, lda, b.ctypes.data, ldb, c.ctypes.data, ldc))
