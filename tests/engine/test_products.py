import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nntrain.engine import primitives
from nntrain.engine.kernels import CACHE_LINE, aligned
from nntrain.engine.products import multiply, routes
from nntrain.engine.products.sparse import skipping_zeros

sizes = st.integers(1, 20) | st.integers(60, 270)
densities = st.sampled_from([0, 0.05, 0.4, 1])
orders = st.sampled_from("CF")


def matrix(rng, shape, density, order):
    """A view into a larger array of NaN, so that a stray read shows."""
    values = np.full((shape[0] + 2, shape[1] + 3), np.nan, np.float32, order)[1:-1, 1:-2]
    values[...] = rng.standard_normal(shape) * (rng.random(shape) < density)
    return values


@given(sizes, sizes, sizes, densities, densities, orders, orders, orders)
@pytest.mark.parametrize("way", [multiply, skipping_zeros])
def test_products_match_numpy(way, m, k, n, of_a, of_b, order_a, order_b, order_c):
    rng = np.random.default_rng(0)
    a, b = matrix(rng, (m, k), of_a, order_a), matrix(rng, (k, n), of_b, order_b)
    c = matrix(rng, (m, n), 1, order_c)
    way(a, b, c)
    np.testing.assert_allclose(c, a.astype(float) @ b, atol=1e-3)
    assert np.isnan(c.base).sum() == c.base.size - c.size


def test_a_tall_factor_is_taken_in_blocks():
    rng = np.random.default_rng(0)
    a, b = matrix(rng, (1001, 700), 0.2, "C"), matrix(rng, (700, 130), 1, "C")
    assert routes._cost(a, 130)[0] < 1 <= routes._cost(b.T, 1001)[0]
    multiply(a, b, c := np.empty((1001, 130), np.float32))
    np.testing.assert_allclose(c, a @ b, atol=1e-3)


def test_nan_among_the_zeros_is_not_skipped():
    a, b, c = np.zeros((3, 256, 256), np.float32)
    a[5, 7], b[...] = np.nan, 1
    multiply(a, b, c)
    assert np.isnan(c[5]).all()
    assert np.isnan(c).sum() == 256


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_scratch_starts_on_a_cache_line(dtype):
    like = np.zeros(1, dtype)
    for rows in range(1, 30):
        for matrix in primitives.scratch_like(like, rows, 3), aligned((rows, 3), dtype):
            assert (matrix.shape, matrix.dtype) == ((rows, 3), dtype)
            assert matrix.ctypes.data % CACHE_LINE == 0
