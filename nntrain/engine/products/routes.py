"""Choosing between BLAS, panels and skipping zeros. Only values decide, so runs repeat."""

from nntrain.core.types import Array
from nntrain.engine.kernels import Kernel, kernel
from nntrain.engine.products import panels
from nntrain.engine.products.blas import by_blas
from nntrain.engine.products.sparse import PACKED_VALUES, WIDTH, skipping_zeros

_SAMPLES, _SAMPLE_LENGTH = 8, 16
_FEWEST_PACKED_ROWS = 64


def _multiply(sgemm: int, a: Array, b: Array, c: Array) -> None:
    (by_a, columns), (by_b, rows) = _cost(a, b.shape[1]), _cost(b.T, len(a))
    if by_b < by_a:  # c' = b' a'
        a, b, c, by_a, columns = b.T, a.T, c.T, by_b, rows
    if by_a < 1:
        skipping_zeros(a, b[:, :columns], c[:, :columns])
        b, c = b[:, columns:], c[:, columns:]
    if c.strides[1] != c.itemsize:
        a, b, c = b.T, a.T, c.T
    if _suits_panels(len(a), c.shape[1]) and c.strides[1] == c.itemsize:
        panels.by_panels(a, b, c)
    else:
        by_blas(sgemm, a, b, c)


multiply = Kernel(_multiply, "void(int64, float32[:, :], float32[:, :], float32[:, :])")


@kernel
def _suits_panels(rows: int, columns: int) -> bool:
    """They beat BLAS with AVX-512, if enough rows share a panel and few columns are wasted."""
    return panels.WIDTH > 16 and rows >= 48 and 0 < panels.padded(columns) <= 1.1 * columns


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
    for index in range(_SAMPLES * length):  # One loop, as two take the compiler a second to unroll.
        sample, offset = index % _SAMPLES, index // _SAMPLES
        first = (sample * 3 % _SAMPLES) * (factor.shape[1] - length) // _SAMPLES
        found += factor[sample * len(factor) // _SAMPLES, first + offset] != 0
    return found / (_SAMPLES * length)
