"""Products that keep a tile of the result in registers, and copy only their second factor.

That factor is taken in panels of `WIDTH` columns, which a kernel may pack once and use many times.
A first factor that lies by rows is read where it is. BLAS would copy both, at every call.
"""

from nntrain.core.types import Array
from nntrain.engine.kernels import kernel
from nntrain.engine.primitives import clear, scratch_like
from nntrain.engine.vectors import (
    LANES,
    REGISTER_BYTES,
    load,
    load8,
    prefetch,
    put,
    store,
    transposed,
    value_at,
    zeros,
)

_ROWS, WIDTH = {64: (8, 32), 32: (6, 16)}[REGISTER_BYTES]
"""A tile's size, which fits the registers. The compiler drops the sums of rows past it."""
_HEIGHT, _DEPTH, _COLUMNS = 192, 384, 256  # Of the two blocks that stay in the cache.
_AHEAD = 4  # Rows that packing asks for before it needs them.
_BAND = 32  # Rows transposed together, so that each cache line is written whole.


@kernel
def padded(columns: int) -> int:
    """The columns of the panels that hold this many."""
    return -(-columns // WIDTH) * WIDTH


@kernel
def zero_matrix(like: Array, rows: int, columns: int) -> Array:
    matrix = scratch_like(like, rows, columns)
    clear(matrix.ravel())
    return matrix


@kernel
def by_panels(a: Array, b: Array, c: Array) -> None:
    """c = a b, where c lies by rows."""
    (m, k), n = a.shape, b.shape[1]
    depth = -(-k // -(-k // _DEPTH))  # Even parts, so that none is very short.
    panels = scratch_like(c, padded(min(n, _COLUMNS)) // WIDTH * depth, WIDTH)
    narrow = scratch_like(c, m if n % WIDTH else 0, WIDTH)[:, :WIDTH]
    by_columns = a.strides[1] != a.itemsize
    near = scratch_like(c, depth if by_columns else 0, _HEIGHT + WIDTH // 2)
    for first in range(0, k, depth):
        for start in range(0, n, _COLUMNS):
            lefts = range(start, min(n, start + _COLUMNS), WIDTH)
            pack(b[first : first + depth, start : start + _COLUMNS], panels, depth)
            for top in range(0, m, _HEIGHT):
                block = a[top : top + _HEIGHT, first : first + depth]
                if by_columns:  # Columns that lie far apart would evict each other from the cache.
                    copy_corner(block.T, near[:depth, :_HEIGHT])
                    block = near[: block.shape[1], : len(block)].T
                for left in lefts:
                    result = c[top:, left:] if left + WIDTH <= n else narrow[top:, :WIDTH]
                    at = (left - start) // WIDTH * depth
                    times_panel(block, panels[at:, :WIDTH], result, first > 0)
    copy_corner(narrow, c[:, n - n % WIDTH :])


@kernel
def pack(block: Array, panels: Array, depth: int) -> None:
    """Copy `block` into panels of `depth` rows, in the order in which it lies in memory."""
    rows, columns = block.shape
    whole = columns // WIDTH if block.strides[1] == block.itemsize else 0
    down = block.strides[0] // block.itemsize
    for row in range(rows):
        for index in range(whole):
            _prefetch_line(block, (row + _AHEAD) * down + index * WIDTH)
            put(
                panels,
                (index * depth + row) * WIDTH,
                load(block, row * down + index * WIDTH, WIDTH),
            )
    for index in range(whole, padded(columns) // WIDTH):
        panel = panels[index * depth : (index + 1) * depth]
        if (index + 1) * WIDTH > columns:
            clear(panel.ravel())
        copy_corner(block[:rows, index * WIDTH :], panel[:, :WIDTH])


@kernel
def times_panel(a: Array, panel: Array, c: Array, add: bool) -> None:
    """c = a panel, or with `add`, c += a panel. Rows of the last two hold WIDTH adjacent values."""
    rows, depth = a.shape
    down, right = a.strides[0] // a.itemsize, a.strides[1] // a.itemsize
    panel_row, c_row = panel.strides[0] // a.itemsize, c.strides[0] // a.itemsize
    for top in range(0, rows, _ROWS):
        height, last = min(_ROWS, rows - top), rows - 1
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = zeros(a, WIDTH)
        for row in range(top + _ROWS, top + 2 * _ROWS):  # The next tile is seldom in the cache.
            _prefetch_line(c, row * c_row)
        if add:
            s0, s1, s2, s3, s4, s5, s6, s7 = load8(c, top * c_row, c_row, 0, height, WIDTH)
        # If fewer than eight rows remain, the last is repeated, and its copies are not stored.
        r0, r1, r2 = top * down, min(top + 1, last) * down, min(top + 2, last) * down
        r3, r4, r5 = min(top + 3, last) * down, min(top + 4, last) * down, min(top + 5, last) * down
        r6, r7 = min(top + 6, last) * down, min(top + 7, last) * down
        for k in range(depth):
            line, at = load(panel, k * panel_row, WIDTH), k * right
            s0 += value_at(a, r0 + at) * line
            s1 += value_at(a, r1 + at) * line
            s2 += value_at(a, r2 + at) * line
            s3 += value_at(a, r3 + at) * line
            s4 += value_at(a, r4 + at) * line
            s5 += value_at(a, r5 + at) * line
            s6 += value_at(a, r6 + at) * line
            s7 += value_at(a, r7 + at) * line
        store(c, top * c_row, c_row, height, (s0, s1, s2, s3, s4, s5, s6, s7))


@kernel
def _prefetch_line(matrix: Array, start: int) -> None:
    prefetch(matrix, start)
    prefetch(matrix, start + WIDTH // 2)


@kernel
def copy_corner(source: Array, target: Array) -> None:
    """Copy the top left block that both have room for. At most one of them is column-major.

    Callers slice both axes, so that Numba compiles one version for all layouts.
    """
    rows, columns = min(len(source), len(target)), min(source.shape[1], target.shape[1])
    size = source.itemsize
    from_row, from_column = source.strides[0] // size, source.strides[1] // size
    to_row, to_column = target.strides[0] // size, target.strides[1] // size
    if rows < LANES or columns < LANES:
        for i in range(rows):
            for j in range(columns):
                target[i, j] = source[i, j]
    elif from_column == to_column == 1:
        for i in range(rows):
            for start in range(0, columns, LANES):
                j = min(start, columns - LANES)  # The last eight overlap those before.
                put(target, i * to_row + j, load(source, i * from_row + j, LANES))
    else:
        if from_column != 1:  # The same copy, with both matrices transposed.
            rows, columns, from_row, to_column = columns, rows, from_column, to_row
        for top in range(0, rows, _BAND):
            for start in range(0, columns, LANES):
                for first in range(top, min(top + _BAND, rows), LANES):
                    i, j = min(first, rows - LANES), min(start, columns - LANES)
                    square = load8(source, i * from_row + j, from_row, 0, LANES, LANES)
                    turned = transposed(square)
                    store(target, j * to_column + i, to_column, LANES, turned)
