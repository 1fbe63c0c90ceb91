"""Where in an image a model looks."""

import math
from collections.abc import Callable

import numpy as np

from nntrain.core.types import Array
from nntrain.data.options import Source
from nntrain.evaluation.evaluation import Evaluation

_CELLS = 5
"""An image is hidden in about this many places along each side."""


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
    if evaluation.results.predicted.ndim == 1:  # It is one class, which may not be the positive.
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
        images = next(model.schema.chunks(Source(list(file)), labelled=False)).x
        return images[0], features.backbones[0].encode
    block, span = next(pair for pair in features.spans() if pair[0].extractor.column == column)

    def with_images(images: Array) -> Array:
        rows = np.repeat(x.reshape(1, -1), len(images), axis=0)
        rows[:, span] = features.values(block, features.encoded(block, images)).reshape(
            len(rows), -1
        )
        return rows.reshape(-1, *x.shape[1:])

    return block.extractor.read(file, np.inf)[0], with_images
