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
    model, x = evaluation.model, evaluation.x.copy()
    if not model.schema.used and len(model.schema.shape) > 1:
        raise InputError(
            "--importance ranks columns, but this model takes images or sequences. Leave it out."
        )
    task = evaluation.model.task
    if task.answers > 1:
        raise InputError("--importance ranks columns, but this model takes tokens. Leave it out.")
    unshuffled = task.error(evaluation.score_again(x))
    rng = np.random.default_rng(0)
    ranking = []
    changed, original = x.reshape(len(x), -1), evaluation.x.reshape(len(x), -1)
    for name, positions in model.features.columns(model.schema).items():
        losses, own = [], original[:, positions]
        for _ in range(min(_MOST_SHUFFLES, -(-_SHUFFLED_ROWS // len(x)))):
            changed[:, positions] = own[rng.permutation(len(x))]
            losses.append(task.error(evaluation.score_again(x)))
        changed[:, positions] = own
        ranking.append(Importance(name, float(np.mean(losses)) - unshuffled))
    return sorted(ranking, key=lambda entry: -entry.increase)
