"""Choosing between BLAS and skipping zeros. The choice follows from the values, so runs repeat."""

from nntrain.kernels import Array, Kernel, kernel
from nntrain.products.blas import by_blas
from nntrain.products.sparse import PACKED_VALUES, WIDTH, skipping_zeros

_SAMPLES, _SAMPLE_LENGTH = 8, 32
_FEWEST_PACKED_ROWS = 64


def _multiply(sgemm: int, a: Array, b: Array, c: Array) -> None:
    (by_a, columns), (by_b, rows) = _cost(a, b.shape[1]), _cost(b.T, len(a))
    if min(by_a, by_b) >= 1:
        by_blas(sgemm, a, b, c)
    elif by_a <= by_b:
        skipping_zeros(a, b[:, :columns], c[:, :columns])
        by_blas(sgemm, a, b[:, columns:], c[:, columns:])
    else:  # c' = b' a'
        skipping_zeros(b.T, a[:rows].T, c[:rows].T)
        by_blas(sgemm, a[rows:], b, c[rows:])


multiply = Kernel(_multiply, "void(int64, float32[:, :], float32[:, :], float32[:, :])")


@kernel
def _cost(factor: Array, columns: int) -> tuple[float, int]:
    """The time that skipping this factor's zeros would take, as a share of BLAS's; and how many of
    the result's columns to make that way, as a narrow last panel costs as much as a whole one.
    """
    rows, depth = factor.shape
    panels = (columns + WIDTH * 2 // 3) // WIDTH
    taken, padding = min(columns, panels * WIDTH), panels * WIDTH / columns
    # Measured: the loops, copying each of the three matrices, and the columns left to BLAS.
    fixed = 0.2 * padding + 4 / rows + 6 / columns + 4 / depth + (1 - taken / columns)
    if fixed > 0.8 or depth * _FEWEST_PACKED_ROWS > PACKED_VALUES:
        return 1.0, 0
    return fixed + 1.05 * padding * _density(factor), taken


@kernel
def _density(factor: Array) -> float:
    """The share that is not zero, in a few stretches from all over."""
    found, length = 0, min(factor.shape[1], _SAMPLE_LENGTH)
    for sample in range(_SAMPLES):
        row = sample * len(factor) // _SAMPLES
        first = (sample * 3 % _SAMPLES) * (factor.shape[1] - length) // (_SAMPLES - 1)
        for column in range(first, first + length):
            found += factor[row, column] != 0
    return found / (_SAMPLES * length)
