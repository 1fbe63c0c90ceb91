"""The loss to try beside squared error, for a skewed amount or count."""

from typing import Any

import numpy as np

from nntrain.data.training_data import TrainingData
from nntrain.tasks import Regression

_SKEWED = 1.0


def log_link_loss(data: TrainingData) -> dict[str, Any] | None:
    task = data.schema.target
    if type(task) is not Regression or task.width > 1:
        return None
    y = data.train.y[:, 0]
    least = min(y.min(), data.validation.y.min())
    if least < 0 or not y.std() or np.mean(((y - y.mean()) / y.std()) ** 3) < _SKEWED:
        return None
    are_small_counts = np.all(y % 1 == 0) and np.median(y) < 10
    if are_small_counts:
        return {"type": "poisson"}
    return {"type": "tweedie", "power": 2 if least > 0 else 1.5}
