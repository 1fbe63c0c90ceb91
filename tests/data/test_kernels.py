"""The kernels that fill a batch are held to the NumPy methods that define them."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nntrain.data.dataset import Dataset
from nntrain.data.encoding.augmentation import Augmentation
from nntrain.data.encoding.columns import ColumnEncoder
from nntrain.data.encoding.scaler import Scaler
from nntrain.data.inputs import CategoryColumn, DateColumn, NumberColumn
from nntrain.data.options import DataOptions
from nntrain.tasks import Regression

seeds = st.integers(0, 999)
shapes = st.lists(st.integers(1, 7), min_size=2, max_size=3).map(tuple)


def assert_fills_agree(encoder, x, rng):
    rows = rng.integers(len(x), size=50)
    for inner_folds in (None, rng.integers(5, size=len(x), dtype=np.uint8)):
        fast, plain = np.full((2, len(rows), *encoder.shape), np.nan, np.float32)
        encoder.fill_fast(x, rows, fast, inner_folds)
        encoder.fill(x, rows, plain, inner_folds)
        np.testing.assert_allclose(fast, plain, rtol=1e-5, atol=1e-5, equal_nan=False)


@given(
    seeds,
    shapes,
    st.sampled_from(["uint8", "float32", "float64"]),
    st.sampled_from(["standard", "shared", "raw"]),
)
def test_scaling(seed, shape, dtype, method):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 255, (30, *shape)).astype(dtype)
    if x.dtype.kind == "f":
        x[rng.random(x.shape) < 0.1] = np.nan
    assert_fills_agree(Scaler.fit(x, np.arange(20), method), x, rng)


@given(
    seeds,
    st.sampled_from(["standard", "bins", "shared", "raw"]),
    st.integers(0, 12),
    st.sets(st.integers(0, 4), min_size=1).map(sorted),
)
def test_ramps_and_lookups(seed, numbers, one_hot, chosen):
    rng = np.random.default_rng(seed)
    price = rng.integers(60, size=600)
    columns = [
        (NumberColumn(name="noise"), rng.standard_normal(600)),
        (NumberColumn(name="price"), price),
        (DateColumn(name="when"), rng.integers(1.6e9, 1.7e9, 600)),
        (CategoryColumn(name="few"), rng.integers(-1, 4, 600)),
        (CategoryColumn(name="many"), rng.integers(300, size=600)),
    ]
    x = np.column_stack([columns[index][1] for index in chosen]).astype(float)
    x[rng.random(x.shape) < 0.05] = np.nan
    options = DataOptions(
        train="t.csv", numbers=numbers, bins=4, one_hot=one_hot, min_count=2, number_means=True
    )
    if len(names := [columns[index][0].name for index in chosen if index < 3]) > 1:
        options = options.model_copy(update={"pairs": (names[:2],)})
    encoder = ColumnEncoder.fit(
        [columns[index][0] for index in chosen],
        Dataset(x, rng.standard_normal((60, 1))[price], inner_folds=rng.integers(5, size=600)),
        np.arange(500),
        Regression(name="y", width=1),
        options,
    )
    assert_fills_agree(encoder, x, rng)


@given(seeds, shapes, st.booleans(), st.integers(0, 8), st.integers(0, 8))
def test_augmentation(seed, shape, flip, shift, cutout):
    augmentation = Augmentation(flip=flip, shift=shift, cutout=cutout)
    fast = np.random.default_rng(seed).standard_normal((9, *shape), np.float32)
    plain = fast.copy()
    fast_rng, plain_rng = np.random.default_rng(seed), np.random.default_rng(seed)
    augmentation.apply_fast(fast, shape, fast_rng)
    augmentation.apply(plain, shape, plain_rng)
    np.testing.assert_array_equal(fast, plain)
    assert fast_rng.random() == plain_rng.random()
