"""Deciding, from a sample, what each column of a training table is, and whether it is an input."""

import re
from collections.abc import Collection

import numpy as np

from nntrain.core.errors import InputError, Problems, SettingError
from nntrain.core.notices import notices
from nntrain.core.types import Array
from nntrain.core.wording import listed, quoted, suggest
from nntrain.data.formats.tables.cells import sampled_texts
from nntrain.data.formats.tables.numbers import is_number
from nntrain.data.formats.tables.table import Table, is_list, is_text
from nntrain.data.inputs import (
    COLUMNS,
    Column,
    ImageColumn,
    InputColumn,
    TagsColumn,
    TextColumn,
    UnusedColumn,
)
from nntrain.data.inputs.column import AN_ID, LOST_IMAGES, NOT_READABLE
from nntrain.data.inputs.names import names_a_time, names_an_id
from nntrain.data.options import DataOptions, Kind
from nntrain.data.reading.tables.kinds import infer_kind, mixture_note
from nntrain.data.reading.tables.sampling import Sample
from nntrain.data.reading.tables.spelling import settle_spellings
from nntrain.data.sentinels import find_sentinel
from nntrain.tasks import TASKS, Several

_SAVED_INDEX = re.compile(r"unnamed: ?\d+(\.\d+)?|__index_level_\d+__|level_0|\.\.\.\d+", re.I)
_FIRST_INDEX = {"index", "idx", "row", "rowid", "row_id", "rownames", "row.names"}


def locate(table: Table, name: str, *key: str | int) -> int:
    if (index := table.find(name)) is None:
        message = f"names {quoted(name)}, which {table.label} lacks. {suggest(name, table.names)}"
        raise SettingError(message, ("data", *key))
    return index


def column_of(table: Table, sample: Sample, index: int, kind: Kind, note: str = "") -> Column:
    column = COLUMNS[kind](name=table.names[index], kind=kind, note=note)
    return column if table.reading.legacy else column.fitted(sample.cells[index], table.reading)


def decide_columns(
    table: Table,
    sample: Sample,
    options: DataOptions,
    targets: Collection[int],
    keep_constant: bool,
) -> dict[int, Column]:
    given = _given_kinds(table, options, targets)
    columns: dict[int, Column] = {}
    for index, name in enumerate(table.names):
        cells, note = sample.cells[index], ""
        if index in given:
            kind, note = given[index]
        elif index in targets:
            kind = _target_kind(table, sample, options, index)
        elif (kind := infer_kind(name, cells, table.reading)) == "unused":
            note = NOT_READABLE
        elif kind == "category":
            note = mixture_note(cells, table.reading)
        is_open = index not in given and index not in targets
        if is_open and (content := _content_column(table, sample, index, kind)) is not None:
            columns[index] = content
            continue
        columns[index] = column_of(table, sample, index, kind, note)

    problems = Problems()
    columns = settle_spellings(table, columns, sample.cells, sample.rows, False, problems)
    for index, column in columns.items():
        if not isinstance(column, InputColumn) or (index in targets and not column.numeric):
            continue
        with problems:
            values = sample.read(column.reader(table, index, training=True))
            if index not in targets and index not in given:
                reason = _why_unused(table, sample, index, column, values)
                if reason is not None and not (reason == "constant" and keep_constant):
                    columns[index] = UnusedColumn(name=column.name, note=reason)
                elif column.numeric and options.suspects_gap_codes:
                    _warn_of_sentinel(table, column, values)
    problems.raise_any()
    _check_what_is_left(table, [own for index, own in columns.items() if index not in targets])
    return columns


def _content_column(table: Table, sample: Sample, index: int, kind: Kind) -> Column | None:
    """A column of images, tags or text, if the cells are one of those."""
    name, cells = table.names[index], sample.cells[index]
    if table.reading.legacy or not (is_text(cells) or is_list(cells)):
        return None
    is_parsed = kind in ("number", "date")  # "17.jpg" reads as a number with a unit.
    if is_parsed and not ImageColumn.names_images(sampled_texts(cells[:50], table.reading)):
        return None
    if not (counts := sampled_texts(cells, table.reading)):
        return None
    if ImageColumn.names_images(counts):
        lost = UnusedColumn(name=name, note=LOST_IMAGES) if len(counts) > 20 else None
        return ImageColumn.recognised(name, counts, table) or lost
    tags = TagsColumn.recognised(name, counts, table)
    return tags if tags or is_list(cells) else TextColumn.recognised(name, counts, table)


def _given_kinds(
    table: Table, options: DataOptions, targets: Collection[int]
) -> dict[int, tuple[Kind, str]]:
    """The kind and the note of each column that the config speaks of."""
    given: dict[int, tuple[Kind, str]] = {}
    if options.weight is not None:
        given[locate(table, options.weight, "weight")] = "unused", "the weights"
    if options.split == "group" and options.split_by is not None:
        given[locate(table, options.split_by, "split_by")] = "unused", "the groups"
    for name, kind in options.columns.items():
        given[locate(table, name, "columns", name)] = kind, "ignored" if kind == "unused" else ""
    for position, name in enumerate(options.ignore):
        given[locate(table, name, "ignore", position)] = "unused", "ignored"
    if not given.keys().isdisjoint(targets):
        message = "is also ignored or given another role. A target's kind is set by data.task."
        raise SettingError(message, ("data", "target"))
    return given


def _target_kind(table: Table, sample: Sample, options: DataOptions, index: int) -> Kind:
    cells = sample.cells[index]
    kind = infer_kind(table.names[index], cells, table.reading, is_target=True)
    if is_list(cells):
        return "category"
    if options.task in (None, Several.kind):
        return kind
    if TASKS[str(options.task)].cells == "numbers":
        return "number"
    is_numbers = kind == "number" and all(map(is_number, sampled_texts(cells, table.reading, None)))
    return "number" if is_numbers else "category"


def _why_unused(
    table: Table, sample: Sample, index: int, column: InputColumn, values: Array
) -> str | None:
    reason = column.why_unusable(values, sample.cells[index], sample.table_rows)
    if table.reading.legacy or not column.numeric:
        return reason
    name = column.name.lower()
    unnamed = (index == 0 and table.first_is_unnamed) or _SAVED_INDEX.fullmatch(name)
    if (unnamed or (index == 0 and name in _FIRST_INDEX)) and _number_rows(
        values, 20 if unnamed else 2
    ):
        return "a saved row index"
    if (
        reason == AN_ID
        and not names_an_id(column.name)
        and (_are_years(values) or names_a_time(column.name))
    ):
        return None
    return reason


def _number_rows(values: Array, most_repeats: int) -> bool:
    """Joining or resampling tables repeats their row numbers, but only a few times."""
    levels = np.unique(values)
    whole = bool(np.all(levels % 1 == 0) and levels[0] >= 0)
    return whole and not _are_years(levels) and len(levels) >= len(values) / most_repeats


def _are_years(values: Array) -> bool:
    return bool(values.min() >= 1700 and values.max() <= 2100)


def _warn_of_sentinel(table: Table, column: Column, values: Array) -> None:
    if found := find_sentinel(values, nines_only=True):
        notices.warning(
            f"{table.label}: column {quoted(column.name)} holds {found[0]}, apart from all its "
            f'other values. If it means "not measured", set data.missing to [{found[0]}].'
        )


def _check_what_is_left(table: Table, columns: list[Column]) -> None:
    used = [column.name for column in columns if isinstance(column, InputColumn)]
    if not used:
        notes = ", ".join(f"{quoted(column.name)} is {column.note}" for column in columns[:5])
        raise InputError(
            f"{table.label}: no column is left to learn from ({notes or 'there is only the target'}"
            "). Check the delimiter, or give kinds in data.columns."
        )
    if len(lost := [column.name for column in columns if column.is_too_varied]) > len(used):
        notices.warning(
            f"{table.label}: the model can learn only from {listed(used, 6)}. It cannot use "
            f"{listed(lost, 6)}: check their kinds, or set data.columns."
        )
