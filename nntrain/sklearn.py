"""nntrain as scikit-learn estimators, for pipelines and cross-validation."""

from collections import Counter
from pathlib import Path
from typing import Any, Self

import numpy as np

from nntrain.api import train
from nntrain.core.errors import import_extra
from nntrain.core.types import Array
from nntrain.data.inputs import ImageColumn
from nntrain.data.options import Source, TaskName
from nntrain.features.pairs import Pairs
from nntrain.recipes.contents import sparse_recipe

import_extra("sklearn", "sklearn", "nntrain.sklearn")

from scipy.sparse import csr_array, issparse  # noqa: E402
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import _safe_indexing, check_consistent_length, check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["Classifier", "Regressor"]

_MOST_DENSE_COLUMNS = 2_000


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """`model` is a list of layers, as in a config; left out, the whole recipe follows the data.
    `settings` are as for `--set`: {"optimizer.lr": 3e-4}. X is an array, a sparse matrix, a list of
    texts or of image files, or a frame, which may hold every kind of column that a table can.
    """

    def __init__(
        self,
        model: Any = None,
        settings: dict[str, Any] | None = None,
        threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.model = model
        self.settings = settings
        self.threads = threads
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _checked(self, x: Any, *y: Any, **options: Any) -> Any:
        """Frames stay as they are, so that their columns keep their kinds."""
        if not _is_frame(x) and not _are_texts(x):
            rules = {"dtype": np.float64, "ensure_all_finite": "allow-nan", "accept_sparse": "csr"}
            return validate_data(self, x, *y, **rules, **options)
        if not y:
            return validate_data(self, x, skip_check_array=True, reset=False)
        target = validate_data(self, y=y[0], y_numeric=options["y_numeric"])
        check_consistent_length(x, target)
        return validate_data(self, x, skip_check_array=True), target

    def _fit(self, x: Any, y: Array, task: TaskName, outputs: int, weights: Any) -> Self:
        seed = self.random_state
        if not isinstance(seed, int):
            seed = int(check_random_state(seed).randint(2**31))
        config: dict[str, Any] = {"data": {}, "model": self.model, "training": {}}
        self.pairs_ = None
        if issparse(x) and self.model is None and x.shape[1] > _MOST_DENSE_COLUMNS:
            self.pairs_ = Pairs.fitted(_without_gaps(x))
            config = sparse_recipe(len(y), len(self.pairs_.columns), outputs)
            if "data.validation" in (self.settings or {}):
                del config["training"]["folds"]
        if _are_texts(x):
            are_images = ImageColumn.names_images(Counter(map(str, x)))
            config["data"]["columns"] = {"x": "image" if are_images else "text"}
        config["data"] |= {"train": Source(self._converted(x), y, weights), "task": task}
        config["training"]["seed"] = seed
        self.model_ = train(config, settings=self.settings, save=False, threads=self.threads)
        return self

    def _rows(self, x: Any) -> Any:
        check_is_fitted(self, "model_")
        return self._converted(self._checked(x, reset=False))

    def _converted(self, x: Any) -> Any:
        if self.pairs_ is not None:
            return self.pairs_.of(_without_gaps(csr_array(x)))
        if _are_texts(x):
            import pyarrow  # It is slow to import.

            return pyarrow.table(
                {"x": [str(own) if isinstance(own, str | Path) else "" for own in x]}
            )
        return x.toarray() if issparse(x) else x


def _weighted(x: Any, y: Array, given: Any) -> tuple[Any, Array, Array | None]:
    """A row of weight 0 is left out."""
    if given is None:
        return x, y, None
    weights = np.array(given, np.float64)
    if weights.shape != (len(y),) or not np.all(np.isfinite(weights) & (weights >= 0)):
        raise ValueError("sample_weight must hold a weight of 0 or more for each row.")
    if not weights.any():
        raise ValueError("sample_weight must hold at least one non-zero weight.")
    kept = np.flatnonzero(weights)
    return _safe_indexing(x, kept), y[kept], weights[kept] / weights.max()


def _is_frame(x: Any) -> bool:
    return hasattr(x, "columns") and all(isinstance(name, str) for name in x.columns)


def _are_texts(x: Any) -> bool:
    is_flat = isinstance(x, list | tuple) or len(getattr(x, "shape", ())) == 1
    return is_flat and any(isinstance(item, str | Path) for item in x)


def _without_gaps(matrix: Any) -> Any:
    """In a sparse matrix, a gap is as good as the zero that most cells hold."""
    return csr_array((np.nan_to_num(matrix.data), matrix.indices, matrix.indptr), matrix.shape)


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    __doc__ = _Estimator.__doc__

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._checked(X, y, y_numeric=False, ensure_min_samples=2)
        check_classification_targets(y)
        X, y, sample_weight = _weighted(X, y, sample_weight)
        self.classes_, indices = np.unique(y, return_inverse=True)
        return self._fit(X, indices, "classification", len(self.classes_), sample_weight)

    def predict(self, X: Any) -> Array:
        rows = self._rows(X)
        return np.asarray(self.classes_[self.model_.predict(rows)])

    def predict_proba(self, X: Any) -> Array:
        rows = self._rows(X)
        return self.model_.predict_proba(rows)


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    __doc__ = _Estimator.__doc__

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._checked(X, y, y_numeric=True, ensure_min_samples=2)
        X, y, sample_weight = _weighted(X, y, sample_weight)
        return self._fit(X, y.astype(np.float64), "regression", 1, sample_weight)

    def predict(self, X: Any) -> Array:
        rows = self._rows(X)
        return self.model_.predict(rows)
