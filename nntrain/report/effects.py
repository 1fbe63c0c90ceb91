"""Which way the leading columns move a prediction, and where in an image a model looks."""

import math
from collections.abc import Callable

import numpy as np

from nntrain.core.types import Array
from nntrain.data.dataset import subsample
from nntrain.data.options import Source
from nntrain.evaluation import Evaluation
from nntrain.model.reasons import effects
from nntrain.report import plots

_COLUMNS, _ROWS, _VALUES = 6, 300, 1 << 22
_CELLS = 5
"""An image is hidden in about this many places along each side."""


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


def heat_map(evaluation: Evaluation, row: int, column: str | None = None) -> Array | None:
    """For each part of the row's image: how far the prediction falls when that part is grey."""
    model, x = evaluation.model, evaluation.x[[row]]
    if model.task.answers > 1 or model.task.follows_layout or model.task.target_is_input:
        return None
    image, as_x = _image_of(evaluation, row, column)
    ratio = math.sqrt(image.shape[0] / image.shape[1])
    counts = max(1, round(_CELLS * ratio)), max(1, round(_CELLS / ratio))
    hidden = np.repeat(image[None], math.prod(counts), axis=0)
    for copy, cell in zip(hidden, np.ndindex(counts), strict=True):
        # Neighbouring places overlap, as half of an object often still gives it away.
        edges = [
            np.clip([i - 0.4, i + 1.4], 0, n) * side / n
            for i, n, side in zip(cell, counts, image.shape, strict=False)
        ]
        copy[tuple(slice(round(a), round(b)) for a, b in edges)] = np.nanmean(image, axis=(0, 1))
    estimates = model.estimate(x)
    chosen = next(iter(model.task.explained(estimates, model.decision).values()))[0]
    if model.task.kind == "classification":
        chosen = evaluation.results.predicted[evaluation.rows[row]]
    return np.asarray(estimates[0, chosen] - model.estimate(as_x(hidden))[:, chosen]).reshape(
        counts
    )


def _image_of(
    evaluation: Evaluation, row: int, column: str | None
) -> tuple[Array, Callable[[Array], Array]]:
    """The pixels, and what turns changed copies of them into rows of x."""
    model, x = evaluation.model, evaluation.x[[row]]
    features = model.features
    if not features:
        return x[0], np.asarray
    file = evaluation.contents[column or "x"][[row]]
    if column is None:
        return next(model.schema.chunks(Source(list(file)), labelled=False)).x[
            0
        ], features.backbones[0].encode
    block, span = next(pair for pair in features.spans() if pair[0].extractor.column == column)

    def with_images(images: Array) -> Array:
        rows = np.repeat(x.reshape(1, -1), len(images), axis=0)
        rows[:, span] = features.values(block, features.encoded(block, images)).reshape(
            len(rows), -1
        )
        return rows.reshape(-1, *x.shape[1:])

    return block.extractor.read(file, np.inf)[0], with_images
