import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from nntrain.features.pairs import Pairs
from nntrain.sklearn import Classifier, Regressor
from support import PENGUINS, SMALL_STACK, blobs, reviews

QUICK = {"model": SMALL_STACK, "settings": {"optimizer.lr": 0.03, "training.epochs": 40}}
BATCHES = "repeating a row changes the batches and the split, which a weight does not"
ROUNDING = "on some processors, float32 products round differently in another batch, past 1e-7"


@parametrize_with_checks(
    [Classifier(**QUICK), Regressor(**QUICK)],
    expected_failed_checks=lambda _: (
        dict.fromkeys(
            ["check_methods_subset_invariance", "check_methods_sample_order_invariance"], ROUNDING
        )
        | {
            f"check_sample_weight_equivalence_on_{kind}_data": BATCHES
            for kind in ("dense", "sparse")
        }
    ),
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline_under_cross_validation():
    pipeline = make_pipeline(StandardScaler(), Classifier(**QUICK))
    assert cross_val_score(pipeline, *blobs(), cv=3, scoring="roc_auc_ovr").min() > 0.95


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas])
def test_the_default_recipe_on_a_frame_with_words_and_gaps(convert):
    frame = pd.read_csv(PENGUINS).dropna(subset="body_mass_g")
    mass = frame.pop("body_mass_g")
    estimator = Regressor().fit(convert(frame[::2]), mass[::2])
    assert estimator.score(convert(frame[1::2]), mass[1::2]) > 0.7
    assert list(estimator.feature_names_in_) == list(frame)


def test_labels_that_differ_only_in_case_stay_apart():
    x, y = blobs(classes=2)
    assert set(Classifier(**QUICK).fit(x, np.array(["a", "A"])[y]).predict(x)) == {"a", "A"}


@pytest.mark.parametrize("convert", [list, pd.Series, lambda texts: np.array(list(texts))])
def test_a_list_of_texts(convert):
    train, test = reviews(), reviews(seed=1)
    estimator = Classifier().fit(convert(train.review), train.y)
    assert estimator.score(convert(test.review), test.y) > 0.95


@pytest.mark.parametrize("vectorizer", [CountVectorizer(), HashingVectorizer()])
def test_after_a_vectorizer(vectorizer):
    train, test = reviews(), reviews(seed=1)
    pipeline = make_pipeline(vectorizer, Classifier()).fit(train.review, train.y)
    assert pipeline.score(test.review, test.y) > 0.95


def test_pairs_hold_the_matrix():
    matrix = scipy.sparse.random_array((30, 5000), density=0.002, rng=0).tocsr()
    pairs = Pairs.fitted(matrix)
    found, summed = pairs.of(matrix), np.zeros(matrix.shape)
    indices = found[:, ::2].astype(int)
    np.add.at(
        summed,
        (np.arange(30)[:, None], pairs.columns[indices]),
        found[:, 1::2] / pairs.factors[indices],
    )
    np.testing.assert_allclose(summed, matrix.toarray(), atol=1e-6)
