"""nntrain as scikit-learn estimators, for pipelines and cross-validation."""

from typing import Any, Self

import numpy as np

from nntrain.core.errors import import_extra
from nntrain.core.types import Array
from nntrain.data.options import TaskName
from nntrain.training import train

import_extra("sklearn", "sklearn", "nntrain.sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_consistent_length, check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["Classifier", "Regressor"]


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """`model` is a list of layers, as in a config; left out, the whole recipe follows the data.
    `settings` are as for `--set`: {"optimizer.lr": 3e-4}. Frames may hold words, dates and gaps.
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
        tags.input_tags.allow_nan = True
        return tags

    def _checked(self, x: Any, *y: Any, **options: Any) -> Any:
        """Frames stay as they are, so that their columns keep their kinds."""
        if not (hasattr(x, "columns") and all(isinstance(name, str) for name in x.columns)):
            return validate_data(
                self, x, *y, dtype=np.float64, ensure_all_finite="allow-nan", **options
            )
        if not y:
            return validate_data(self, x, skip_check_array=True, reset=False)
        target = validate_data(self, y=y[0], y_numeric=options["y_numeric"])
        check_consistent_length(x, target)
        return validate_data(self, x, skip_check_array=True), target

    def _fit(self, x: Any, y: Array, task: TaskName) -> Self:
        seed = self.random_state
        if not isinstance(seed, int):
            seed = int(check_random_state(seed).randint(2**31))
        config = {
            "data": {"train": (x, y), "task": task},
            "model": self.model,
            "training": {"seed": seed},
        }
        self.model_ = train(config, settings=self.settings, save=False, threads=self.threads)
        return self

    def _rows(self, x: Any) -> Any:
        check_is_fitted(self, "model_")
        return self._checked(x, reset=False)


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    __doc__ = _Estimator.__doc__

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._checked(X, y, y_numeric=False, ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, indices = np.unique(y, return_inverse=True)
        return self._fit(X, indices, "classification")

    def predict(self, X: Any) -> Array:
        rows = self._rows(X)
        return np.asarray(self.classes_[self.model_.predict(rows)])

    def predict_proba(self, X: Any) -> Array:
        rows = self._rows(X)
        return self.model_.predict_proba(rows)


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    __doc__ = _Estimator.__doc__

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._checked(X, y, y_numeric=True, ensure_min_samples=2)
        return self._fit(X, y.astype(np.float64), "regression")

    def predict(self, X: Any) -> Array:
        rows = self._rows(X)
        return self.model_.predict(rows)
