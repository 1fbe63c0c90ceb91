"""Signs that a validation score will not hold for new rows: leaks, subjects and time order."""

from collections.abc import Iterator

import numpy as np

from nntrain.core.types import Array
from nntrain.core.wording import quoted
from nntrain.data.dataset import Dataset, subsample
from nntrain.data.inputs import InputColumn
from nntrain.data.inputs.names import fewest_subjects, names_a_subject, names_a_time
from nntrain.data.options import DataOptions, Source
from nntrain.data.reading.schema import Schema

_ROWS = 10_000
_SUSPICIOUS = 0.93
_TELLING = 0.7
_FEWEST_ROWS = 40


def score_warnings(schema: Schema, data: Dataset, options: DataOptions) -> Iterator[str]:
    if len(data) < _FEWEST_ROWS or schema.target.follows_layout:
        return
    shuffled = options.split in ("stratified", "random")
    shuffled &= bool(options.validation) and not isinstance(options.validation, Source)
    subjects, time = False, _time_column(schema, data.x)
    findings = list(_error_removed(schema, data, data.groups))
    for index, (column, values, removed) in enumerate(findings if shuffled else ()):
        if _marks_subjects(column, values, removed, schema.target.width) and _crosses_groups(
            data, index
        ):
            subjects, name = True, quoted(column.name)
            yield (
                f"Rows share values of {name}, so the score holds only for values already seen. "
                f"To score new ones, set data.split: group and data.split_by: {name}."
            )
            findings = list(_error_removed(schema, data, data.x[:, index]))
            break
    for column, _, removed in findings:
        if removed >= _SUSPICIOUS and column.name != time:
            yield (
                f"Column {quoted(column.name)} alone nearly gives away the target: it removes "
                f"{removed:.0%} of the error. If it is not known in advance, --ignore it."
            )
    if options.split == "time" and options.split_by is None:
        dates = [index for index, column in enumerate(schema.used) if column.kind == "date"]
        if dates and not any(_direction(data.x[:, index]) > 0 for index in dates):
            name = quoted(schema.used[dates[0]].name)
            yield (
                f"The split takes the last rows for the latest, but {name} does not rise from row "
                f"to row. If it holds the time, set data.split_by: {name}."
            )
    if not shuffled or schema.holds_images:
        return
    harder = "Validation rows are drawn from among the others, so the future will be harder than"
    if time is not None:
        yield (
            f"The rows are in order of {quoted(time)}. {harder} the score says. To score later "
            f"rows, set data.split: time and data.split_by: {quoted(time)}."
        )
    elif not subjects and data.split_key is None and _neighbours_are_alike(schema, data.y):
        yield (
            f"Neighbouring rows have similar targets, as in a time series. {harder} the score "
            "says. If the rows run from earliest to latest, set data.split: time."
        )


def _error_removed(
    schema: Schema, data: Dataset, groups: Array | None
) -> Iterator[tuple[InputColumn, Array, float]]:
    """Each column, a sample of its values, and the share of the baseline's error that it removes.

    Half the rows make a look-up table from the column to the target, and the other half test it.
    A group stays in one half, or any column that identifies it would look like a leak.
    """
    if not schema.used:
        return
    rng = np.random.default_rng(0)
    rows = rng.permutation(subsample(np.arange(len(data)), _ROWS))
    if groups is not None:
        levels, group = np.unique(groups[rows], return_inverse=True)
        rows = rows[np.argsort(rng.permutation(len(levels))[group], kind="stable")]
    task, y = schema.target, data.y[rows]
    if (baseline := task.lookup_error(np.zeros(len(y), int), y)) == 0:
        return
    for index, column in enumerate(schema.used):
        values = data.x[rows, index]
        bins = np.unique(values, return_inverse=True)[1]
        if column.continuous and bins.max() > len(rows) // 10:
            cuts = np.nanquantile(values, np.linspace(0, 1, min(len(rows) // 8, 200))[1:-1])
            bins = np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values))
        yield column, values, 1 - task.lookup_error(bins, y) / baseline


def _marks_subjects(column: InputColumn, values: Array, removed: float, outputs: int) -> bool:
    """Whether the column repeats an id: by its name, or as a telling category of many values."""
    named = names_a_subject(column.name)
    if not named and (column.continuous or removed < _TELLING):
        return False
    levels = np.unique(values[~np.isnan(values)])
    fewest = fewest_subjects(column.name, outputs)
    return bool(fewest <= len(levels) < 0.9 * len(values) and np.all(levels == levels.round()))


def _time_column(schema: Schema, x: Array) -> str | None:
    """The first column of times that nearly always moves one way, from row to row."""
    for index, column in enumerate(schema.used):
        is_time = column.kind == "date" or (column.continuous and names_a_time(column.name))
        if is_time and _direction(x[:, index]):
            return column.name
    return None


def _direction(values: Array) -> int:
    """1 if the values nearly always rise, -1 if they nearly always fall, and otherwise 0."""
    steps = np.diff(values[:: max(1, len(values) // (20 * _ROWS))])
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return int(rises > 5 * falls) - int(falls > 5 * rises)


def _crosses_groups(data: Dataset, index: int) -> bool:
    """Whether some rows with one value in this column can fall in different folds."""
    if data.groups is None:
        return True
    order = np.argsort(data.x[:, index], kind="stable")
    return bool(np.any((np.diff(data.x[order, index]) == 0) & (np.diff(data.groups[order]) != 0)))


def _neighbours_are_alike(schema: Schema, y: Array) -> bool:
    """Whether the target is autocorrelated, and not merely because the rows are sorted by it."""
    y = y[: 20 * _ROWS]
    first = y.reshape(len(y), -1)[:, 0]
    steps = np.diff(first)
    changes = np.count_nonzero(steps)
    if changes <= 2 * schema.target.width or max(np.sum(steps > 0), np.sum(steps < 0)) == changes:
        return False
    standard = schema.target.mean_columns(y)
    correlation = np.mean(standard[1:] * standard[:-1])
    return bool(correlation > max(0.2, 4 / np.sqrt(len(y))))
