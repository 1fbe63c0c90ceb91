"""Permutation importance: how much the error rises when one column is shuffled."""

from typing import NamedTuple

import numpy as np

from nntrain.core.errors import InputError
from nntrain.evaluation.evaluation import Evaluation

_SHUFFLED_ROWS = 10_000
_MOST_SHUFFLES = 10


class Importance(NamedTuple):
    column: str
    increase: float
    """How much the task's `error_metric` rises."""


def column_importance(evaluation: Evaluation) -> list[Importance]:
    schema, x = evaluation.model.schema, evaluation.x.copy()
    if x.ndim != 2:
        raise InputError(
            "--importance ranks columns, but this model takes images or sequences. Leave it out."
        )
    task = evaluation.model.task
    if task.answers > 1:
        raise InputError("--importance ranks columns, but this model takes tokens. Leave it out.")
    unshuffled = task.error(evaluation.score_again(x))
    rng = np.random.default_rng(0)
    ranking = []
    for index, name in enumerate(schema.feature_names()):
        losses = []
        for _ in range(min(_MOST_SHUFFLES, -(-_SHUFFLED_ROWS // len(x)))):
            x[:, index] = rng.permutation(evaluation.x[:, index])
            losses.append(task.error(evaluation.score_again(x)))
        x[:, index] = evaluation.x[:, index]
        ranking.append(Importance(name, float(np.mean(losses)) - unshuffled))
    return sorted(ranking, key=lambda entry: -entry.increase)
