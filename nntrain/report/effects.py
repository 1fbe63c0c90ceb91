"""Which way the leading columns move a prediction."""

import numpy as np

from nntrain.data.dataset import subsample
from nntrain.evaluation import Evaluation
from nntrain.model.reasons import effects
from nntrain.report import plots

_COLUMNS, _ROWS, _VALUES = 6, 300, 1 << 22


def effect_plots(evaluation: Evaluation, by_importance: list[str]) -> list[dict[str, str]]:
    """With more than two classes, they show the effect on the class that the column moves most."""
    model, background = evaluation.model, evaluation.model.background
    positions = model.features.columns(model.schema) if by_importance else {}
    plain = model.schema.feature_names()
    if (
        background is None
        or model.task.target_is_input
        or not (names := [n for n in by_importance if n in plain])
    ):
        return []
    values = len(background) * max(evaluation.x[0].size, len(positions) * model.task.width)
    x = evaluation.x[subsample(np.arange(len(evaluation.x)), min(_ROWS, 1 + _VALUES // values))]
    each, estimates = effects(model, x, background)[1], model.estimate(x)
    shown = np.unique(np.hstack(list(model.task.explained(estimates, model.decision).values())))
    outputs = [
        name
        for name, own in model.task.output_columns(estimates, model.decision)
        if own.dtype != object
    ]
    figures = []
    for name in names[:_COLUMNS]:
        own, cells = each[:, list(positions).index(name)], x[:, positions[name][0]]
        output = shown[np.argmax((own.std(axis=0) / (estimates.std(axis=0) + 1e-30))[shown])]
        column = next((own for own in model.schema.used if own.name == name), None)
        spell = column.spell if column else "{:.4g}".format
        is_category = column is not None and not column.continuous
        figures.append(
            plots.effect(name, outputs[output], cells, own[:, output], spell, is_category)
        )
    return figures
