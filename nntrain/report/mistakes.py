"""The rows that a model got most wrong, in a form that a person can judge."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from nntrain.core.files import shown
from nntrain.core.notices import collecting
from nntrain.core.types import Array
from nntrain.data.formats.images.decoding import decode_all, survey
from nntrain.evaluation import Evaluation
from nntrain.evaluation.heat_maps import heat_map
from nntrain.layers import Reshape
from nntrain.network.planning import plan_stack
from nntrain.report.plots import data_uri

_MISTAKES = 16
_COLUMNS = 8
_HEAT_MAPS = 8
_SIDE = 128


def worst_mistakes(evaluation: Evaluation, by_importance: list[str]) -> list[dict[str, Any]]:
    model, rows = evaluation.model, evaluation.rows
    task, schema, results = model.task, model.schema, evaluation.results
    sizes = task.mistake_sizes(results, rows)
    shape = evaluation.x.shape[1:]
    if (
        isinstance(first := model.head.stack[0], Reshape)
        and shape == model.members[0].encoder.shape
    ):
        shape = plan_stack([first], shape).plan.shape
    mistakes = []
    worst = np.argsort(-sizes, kind="stable")[: min(_MISTAKES, np.count_nonzero(sizes))]
    with collecting():  # The file's notices have been given.
        identities = evaluation.identify(rows[worst])
    for rank, (row, identity) in enumerate(zip(worst, identities, strict=True)):
        actual, predicted = task.describe_row(results, rows[row])
        entry: dict[str, Any] = {"actual": actual, "predicted": predicted, "cells": {}}
        contents = {name: own[row] for name, own in evaluation.contents.items()}
        if model.features and not schema.used and contents:
            entry["picture"] = _thumbnail_of(contents["x"])
        elif not model.features and (len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3))):
            entry["picture"] = _thumbnail(evaluation.x[row].reshape(shape))
        if "picture" in entry:
            entry["where"] = (
                shown(Path(contents["x"])) if "x" in contents else identity.get("where")
            )
            if schema.holds_images and rank < _HEAT_MAPS:
                entry["heat"] = _overlay(heat_map(evaluation, row))
        else:
            parts = zip(schema.inputs, schema.split(evaluation.x), strict=True)
            cells = {own.name: own.spell(values[row]) for own, values in parts}
            entry["pictures"], entry["heats"] = {}, {}
            for column in schema.content_columns:
                cells[column.name] = column.spell_content(content := contents[column.name])
                if column.kind == "image" and content:
                    entry["pictures"][column.name] = _thumbnail_of(content)
                    if rank < _HEAT_MAPS:
                        entry["heats"][column.name] = _overlay(
                            heat_map(evaluation, row, column.name)
                        )
            names = [name for name in by_importance or cells if cells.get(name) is not None]
            entry["cells"] = identity | {name: cells[name] for name in names[:_COLUMNS]}
        mistakes.append(entry)
    return mistakes


def _overlay(heat: Array | None) -> str | None:
    """Red where the image speaks for the prediction, and blue where against."""
    if heat is None:
        return None
    strength = 190 * np.abs(heat) / (np.abs(heat).max() or 1)
    colors = np.where(heat[..., None] > 0, (255, 0, 0), (0, 80, 255))
    Image.fromarray(np.dstack([colors, strength]).astype(np.uint8)).save(png := io.BytesIO(), "PNG")
    return data_uri("png", png.getvalue())


def _thumbnail_of(file: str) -> str:
    paths = [Path(file)]
    sizes, _, pixel_range = survey(paths)
    height, width = np.maximum(sizes[0] * min(1, _SIDE / sizes[0].max()), 1).astype(int)
    decode_all(paths, pixels := np.empty((1, height, width, 3), np.uint8), pixel_range=pixel_range)
    return _thumbnail(pixels[0])


def _thumbnail(values: Array) -> str:
    if values.dtype != np.uint8:
        values = np.nan_to_num(values)
        values = ((values - values.min()) * (255 / (np.ptp(values) or 1))).astype(np.uint8)
    image = Image.fromarray(values.reshape(values.shape[:2]) if values[0, 0].size == 1 else values)
    image.thumbnail((_SIDE, _SIDE))
    image.save(png := io.BytesIO(), "PNG")
    return data_uri("png", png.getvalue())
