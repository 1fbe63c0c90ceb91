"""Random inputs have no groups of bins, so the contract for twins never meets one. These do."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nntrain import Network
from nntrain.engine.twins import differences
from nntrain.layers import ReLU, ScaledDense
from support import sharing_all


def binned(rng, rows, bins):
    """Two numbers in centred bins, with a plain number between them and a one-hot after."""
    first, second = (
        (np.clip(rng.uniform(0, bins, (rows, 1)) - np.arange(bins), 0, 1) - rng.random(bins)) * size
        for size in (0.3, 0.17)
    )
    one_hot = np.eye(4)[rng.integers(4, size=rows)]
    return np.hstack([first, rng.standard_normal((rows, 1)), second, one_hot]).astype(np.float32)


@given(
    st.integers(0, 999), st.integers(1, 90), st.integers(1, 60), st.integers(1, 3), st.booleans()
)
def test_the_twin_agrees_with_its_layer_on_binned_numbers(seed, rows, bins, threads, relu):
    rng = np.random.default_rng(seed)
    x, dy = binned(rng, rows, bins), rng.standard_normal((rows, 70))
    x[rng.random(rows) < 0.1, :bins] = 0  # A missing value.
    results, stack = [], [ScaledDense(units=70), *([ReLU()] if relu else [])]
    for engine in ("fast", "numpy"):
        with sharing_all():
            network = Network(stack, x.shape[1:], threads=threads, engine=engine)
            y, dx = network.forward(x, training=True), network.backward(dy)
        results.append([y, dx, *network.grads.values()])
    for fast, plain in zip(*results, strict=True):
        np.testing.assert_allclose(fast, plain, atol=2e-5 * np.abs(plain).max())


def test_few_differences_of_binned_numbers_are_not_zero():
    x = binned(np.random.default_rng(0), 256, 50)
    groups, found = np.empty((3, 105), np.float32), np.empty((256, 106), np.float32)
    differences.find_groups(x, groups)
    differences.take_differences(x, found, groups)
    assert np.count_nonzero(found, axis=1).max() <= 12


def test_an_outlier_does_not_round_the_other_rows():
    x = np.random.default_rng(0).standard_normal((32, 6))
    x[0, :4] = -1e9
    fast, plain = (
        Network(ScaledDense(units=5), (6,), engine=engine).forward(x, training=True)
        for engine in ("fast", "numpy")
    )
    np.testing.assert_allclose(fast[1:], plain[1:], atol=1e-5)
