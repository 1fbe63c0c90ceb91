"""The rows that a model got most wrong, in a form that a person can judge."""

import io
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from PIL import Image

from nntrain.core.types import Array
from nntrain.data.reading.tables.schema import Column, TableSchema
from nntrain.evaluation import Evaluation
from nntrain.layers import Reshape
from nntrain.network.planning import plan_stack
from nntrain.report.plots import data_uri

_MISTAKES = 16
_COLUMNS = 8


def worst_mistakes(evaluation: Evaluation, by_importance: list[str]) -> list[dict[str, Any]]:
    model, rows = evaluation.model, evaluation.rows
    truth, estimates = evaluation.truth[rows], evaluation.estimates[rows]
    if model.classes is None:
        badness = np.abs(estimates - truth).max(axis=1)
    else:
        names, predicted = evaluation.class_names(), evaluation.predicted[rows]
        right_chance = np.pad(estimates, ((0, 0), (0, 1)))[np.arange(len(rows)), truth]
        badness = (1 - right_chance) * (predicted != truth)
    shape = model.schema.shape
    if (
        isinstance(first := model.head.stack[0], Reshape)
        and shape == model.members[0].encoder.shape
    ):
        shape = plan_stack([first], shape).plan.shape
    mistakes = []
    for row in np.argsort(-badness, kind="stable")[: min(_MISTAKES, np.count_nonzero(badness))]:
        entry: dict[str, Any] = {"cells": {}}
        if model.classes is None:
            entry["actual"], entry["predicted"] = (
                ", ".join(f"{value:,.6g}" for value in values[row]) for values in (truth, estimates)
            )
        else:
            entry["actual"] = names[truth[row]]
            entry["predicted"] = f"{names[predicted[row]]} ({estimates[row, predicted[row]]:.0%})"
        if len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3)):
            entry["picture"] = _thumbnail(evaluation.x[row].reshape(shape))
        elif isinstance(model.schema, TableSchema):
            cells = {
                c.name: (c, value)
                for c, value in zip(model.schema.used, evaluation.x[row], strict=True)
            }
            entry["cells"] = {
                name: _spelled(*cells[name]) for name in (by_importance or list(cells))[:_COLUMNS]
            }
        mistakes.append(entry)
    return mistakes


def _thumbnail(values: Array) -> str:
    if values.dtype != np.uint8:
        values = np.nan_to_num(values)
        values = ((values - values.min()) * (255 / (np.ptp(values) or 1))).astype(np.uint8)
    image = Image.fromarray(values.reshape(values.shape[:2]) if values[0, 0].size == 1 else values)
    image.thumbnail((128, 128))
    image.save(png := io.BytesIO(), "PNG")
    return data_uri("png", png.getvalue())


def _spelled(column: Column, value: float) -> str:
    if column.kind == "category":
        return next((text for text, code in column.codes.items() if code == value), "(unseen)")
    if np.isnan(value):
        return ""
    if column.kind == "date":
        moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=value)
        return f"{moment:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    return f"{value:.10g}"
