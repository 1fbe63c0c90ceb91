"""Ranking a table's columns by what the model loses when each is shuffled."""

from typing import NamedTuple

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.types import Array
from nntrain.data.reading.tables.schema import TableSchema
from nntrain.evaluation.scoring import Evaluation
from nntrain.tasks.metrics import log_loss

_SHUFFLED_ROWS = 10_000
_MOST_SHUFFLES = 10


class Importance(NamedTuple):
    column: str
    increase: float
    """How much the log loss, or the RMSE, rises."""


def column_importance(evaluation: Evaluation) -> list[Importance]:
    schema, x = evaluation.model.schema, evaluation.x.copy()
    if x.ndim != 2:
        raise InputError("--importance ranks columns, but this model takes images. Leave it out.")
    truth = evaluation.truth[evaluation.rows]

    def loss(estimates: Array) -> float:
        if truth.ndim == 1:
            return log_loss(truth, estimates)
        return float(np.sqrt(np.mean((estimates - truth) ** 2)))

    names = [f"x[{index}]" for index in range(x.shape[1])]
    if isinstance(schema, TableSchema):
        names = [column.name for column in schema.used]
    unshuffled = loss(evaluation.estimates[evaluation.rows])
    rng = np.random.default_rng(0)
    ranking = []
    for index, name in enumerate(names):
        losses = []
        for _ in range(min(_MOST_SHUFFLES, -(-_SHUFFLED_ROWS // len(x)))):
            x[:, index] = rng.permutation(evaluation.x[:, index])
            losses.append(loss(evaluation.estimate(x)))
        x[:, index] = evaluation.x[:, index]
        ranking.append(Importance(name, float(np.mean(losses)) - unshuffled))
    return sorted(ranking, key=lambda entry: -entry.increase)
