"""Each column's effect on a prediction, as a Shapley value, and the words that mattered.

A path leads from a background row to the row itself, by changing one column at a time. A column's
effect is the mean change in the prediction at its step, so the effects add up exactly. All rows
take the same paths, and so a row has the same reasons in any file.
"""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from nntrain.core.types import Array
from nntrain.core.wording import spell_number
from nntrain.data.dataset import Dataset, subsample

if TYPE_CHECKING:
    from nntrain.model.model import Model

_STEPS_FOR_A_ROW, _FEWEST_PATHS, _MOST_PATHS = 240, 4, 32
_SURVEYED_ROWS, _VALUES_AT_ONCE = 5_000, 1 << 21
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|\w+(?:['’]\w+)*")
_EXAMINED_CHARACTERS, _TRIED_WORDS, _ENCODED_WORDS, _LISTED_WORDS = 4_000, 150, 12, 5


def background_of(model: Model, train: Dataset) -> Array:
    """Rows that stand for the training data, and are not rows of it.

    Each column holds its own evenly spaced quantiles, in the order that the column has in a sample
    of rows, which keeps how columns go together. Other features take their mean, but no
    text has any n-grams.
    """
    columns = len(model.features.columns(model.schema))
    paths = 2 * (int(np.clip(_STEPS_FOR_A_ROW / columns, _FEWEST_PATHS, _MOST_PATHS)) // 2)
    rows = subsample(
        np.arange(len(train)), min(_SURVEYED_ROWS, max(200, _VALUES_AT_ONCE // train.x[0].size))
    )
    x = train.x[rows].reshape(len(rows), -1).astype(float)
    evenly = ((np.arange(paths) + 0.5) / paths * len(x)).astype(int)
    sample = x[np.random.default_rng(0).permutation(len(x))[evenly]]
    background = np.take_along_axis(np.sort(x, axis=0)[evenly], sample.argsort(0).argsort(0), 0)
    for block, span in model.features.spans():
        background[:, span] = 0 if block.group == "ngrams" else x[:, span].mean(axis=0)
    return background


def effects(model: Model, x: Array, background: Array) -> tuple[Array, Array]:
    """The background's mean estimates, and the effects on them: (rows, columns, estimates)."""
    positions = list(model.features.columns(model.schema).values())
    count, paths, rng = len(positions), len(background), np.random.default_rng(0)
    forwards = np.array([rng.permutation(count) for _ in range(paths // 2)])
    turns = np.vstack([forwards, count - 1 - forwards])  # Reversed pairs cancel much of the noise.
    turn_of_value = np.empty(background.shape, int)
    for column, own in enumerate(positions):
        turn_of_value[:, own] = turns[:, [column]]

    def estimate(rows: Array) -> Array:
        return model.estimate(rows.reshape(-1, *x.shape[1:])).reshape(*rows.shape[:-1], -1)

    flat, starts = x.reshape(len(x), -1), estimate(background)
    levels = np.empty((len(x), paths, count + 1, model.task.width))
    levels[:, :, 0], levels[:, :, -1] = starts, estimate(flat)[:, None]
    stride = max(1, _VALUES_AT_ONCE // (paths * flat.size))
    for first in range(1, count, stride):
        steps = np.arange(first, min(first + stride, count))
        changed = turn_of_value[:, None] < steps[:, None]
        levels[:, :, steps] = estimate(np.where(changed, flat[:, None, None], background[:, None]))
    changes = np.take_along_axis(np.diff(levels, axis=2), turns[None, ..., None], axis=2)
    return starts.mean(axis=0), changes.mean(axis=1)


def reason_columns(model: Model, rows: Dataset, background: Array) -> list[tuple[str, Array]]:
    """What `predict --explain` adds."""
    names, estimates = list(model.features.columns(model.schema)), model.estimate(rows.x)
    chosen = model.task.explained(estimates, model.decision)
    found = {suffix: np.empty((len(rows), len(names))) for suffix in chosen}
    values = len(background) * max(rows.x[0].size, len(names) * model.task.width)
    for start in range(0, len(rows), step := max(1, _VALUES_AT_ONCE // values)):
        some = slice(start, start + step)
        base, each = effects(model, rows.x[some], background)
        for suffix, index in chosen.items():
            found[suffix][some] = each[np.arange(len(each)), :, index[some]]
    columns = []
    texts = [own.name for own in model.schema.content_columns if own.kind == "text"]
    for suffix, index in chosen.items():
        if model.task.names_explained:
            columns.append(("explained", np.array(model.task.label_names, object)[index]))
        columns.append((f"base{suffix}", base[index]))
        columns += [
            (f"effect{suffix}_{name}", own)
            for name, own in zip(names, found[suffix].T, strict=True)
        ]
        for name in texts:
            words = [
                _words(model, rows.take(np.array([row])), name, own)
                for row, own in enumerate(index)
            ]
            columns.append((f"words{suffix}_{name}", np.array(words, object)))
    return columns


def _words(model: Model, row: Dataset, column: str, index: int) -> str:
    """A word's effect is how far the estimate falls without it. An encoder is slow, so it is run
    only for the words that matter most to the n-grams.
    """
    text = row.contents[column][0]
    start, rest = text[:_EXAMINED_CHARACTERS], text[_EXAMINED_CHARACTERS:]
    words = list(dict.fromkeys(map(str.casefold, _WORD.findall(start))))[:_TRIED_WORDS]
    blocks = [(b, span) for b, span in model.features.spans() if b.extractor.column == column]

    def falls(words: list[str], with_encoder: bool) -> Array:
        texts = [text, *(_without(start, word) + rest for word in words)]
        changed = replace(row, contents={column: np.array(texts, object)})
        x = np.repeat(row.x, len(texts), axis=0)
        for block, span in blocks:
            if with_encoder or block.backbone is None:
                made, position = model.features.made(block, changed, np.inf, remember=False)
                x[:, span] = model.features.values(block, made[position])
        whole, *others = model.estimate(x)[:, index]
        return np.asarray(whole - np.array(others))

    if len(words) > _ENCODED_WORDS and len(blocks) > 1:
        words = [words[i] for i in np.argsort(-np.abs(falls(words, False)))[:_ENCODED_WORDS]]
    sizes = falls(words, True)
    order = np.argsort(-np.abs(sizes), kind="stable")[:_LISTED_WORDS]
    return "; ".join(
        f"{words[i]} {'+' * int(sizes[i] > 0)}{spell_number(sizes[i])}" for i in order if sizes[i]
    )


def _without(text: str, word: str) -> str:
    return _WORD.sub(lambda found: "" if found[0].casefold() == word else found[0], text)
