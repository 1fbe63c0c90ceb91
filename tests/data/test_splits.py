import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nntrain import InputError
from nntrain.data.dataset import Dataset
from nntrain.data.splits import split_rows
from nntrain.tasks import Classification

TASK = Classification(name="y", classes=tuple("abcd"), width=4)
SORTED = np.repeat([0, 1, 2, 3], [150, 47, 2, 1])


def split(method, folds=1, seed=0, key=None):
    groups = None if method == "time" or key is None else key.astype(int)
    return split_rows(
        Dataset(np.zeros((200, 1)), SORTED, split_key=key, groups=groups),
        TASK,
        method,
        0.2,
        folds,
        seed,
    )


@given(st.integers(0, 99))
def test_sorted_rows_are_stratified_and_rare_classes_stay_in_training(seed):
    (fold,) = split("stratified", seed=seed)
    assert np.bincount(SORTED[fold.validation], minlength=4)[:2] == pytest.approx([30, 10], abs=1)
    assert set(SORTED[fold.train]) == {0, 1, 2, 3}
    np.testing.assert_array_equal(split("stratified", seed=seed)[0].train, fold.train)
    assert set(split("stratified", seed=seed + 1)[0].train) != set(fold.train)


@given(
    st.sampled_from(["stratified", "random", "group", "time"]),
    st.integers(1, 6),
    st.integers(0, 99),
)
def test_no_row_group_or_future_leaks(method, count, seed):
    key = np.random.default_rng(seed).integers(25, size=200).astype(float)
    folds = split(method, count, seed, key)
    held_out = np.concatenate([fold.validation for fold in folds])
    assert len(set(held_out)) == len(held_out)
    assert len(held_out) == 200 or count == 1 or method == "time"
    for fold in folds:
        assert not set(fold.train) & set(fold.validation)
        if method != "time":
            assert not set(key[fold.train]) & set(key[fold.validation])
        if method == "time":
            assert key[fold.train].max() < key[fold.validation].min()


@pytest.mark.parametrize("method", ["group", "time"])
def test_too_few_groups_or_times(method):
    with pytest.raises(InputError, match=f"training.folds is too many for 2 {method}s"):
        split(method, 3, key=np.arange(200.0) % 2)
