"""Deciding which task a training table's target columns make."""

from collections.abc import Collection, Sequence

import numpy as np

from nntrain.core.errors import InputError, SettingError
from nntrain.core.notices import notices
from nntrain.core.types import Array
from nntrain.core.wording import listed, quoted
from nntrain.data.formats.tables.cells import sampled_texts
from nntrain.data.formats.tables.table import Table, distinct
from nntrain.data.inputs import Column, NumberColumn
from nntrain.data.inputs.names import names_a_class, names_an_amount
from nntrain.data.options import DataOptions
from nntrain.data.reading.tables.sampling import Sample
from nntrain.data.sentinels import refuse_sentinel
from nntrain.tasks import TASKS, Classification, MultiLabel, Regression, Several, Task
from nntrain.tasks.inference import infer_task
from nntrain.tasks.labels import flag_key
from nntrain.tasks.lists import are_label_lists, separator_of


def choose_task(
    table: Table, sample: Sample, options: DataOptions, index: int, column: Column
) -> type[Task]:
    if not column.can_be_target:
        raise SettingError(
            f"names {quoted(column.name)}, which holds neither numbers nor labels. Choose another, "
            "or set data.task: classification.",
            ("data", "target"),
        )
    inferred = Classification.kind
    if isinstance(column, NumberColumn):
        if len(column.units) > 1 and options.task != Classification.kind:
            raise InputError(
                f"{table.label}: the target {quoted(column.name)} mixes the units "
                f"{listed(unit or 'none' for unit in column.units)}. Convert them to one or, "
                "if they are classes, set data.task: classification."
            )
        texts = distinct(sample.cells[index])[0]
        values = sample.read(column.reader(table, index))
        if options.suspects_gap_codes and options.task != Classification.kind:
            subject = f"the target {quoted(column.name)}"
            refuse_sentinel(values, table.label, subject, "set data.missing to [{}]")
        if column.duration == 1:
            notices.info(
                f"The target {quoted(column.name)} is a duration, and is given in seconds."
            )
        if column.duration or column.abbreviated:
            inferred = Regression.kind
        elif not any(text[:1] == "0" and text[1:].isdigit() for text in texts):  # 007 is a code.
            inferred = infer_task(values, names_an_amount(column.name), names_a_class(column.name))
    is_alone = len(options.targets) == 1
    if options.task == MultiLabel.kind and not is_alone:
        return Classification
    if options.task is not None and (is_alone or options.task != Several.kind):
        return TASKS[options.task]
    if column.kind != "category" or options.legacy or not _holds_lists(table, sample, index):
        return TASKS[inferred]
    if not is_alone:
        message = f"names {quoted(column.name)}, which holds lists of labels. Train on it alone."
        raise SettingError(message, ("data", "target"))
    return MultiLabel


def _holds_lists(table: Table, sample: Sample, index: int) -> bool:
    texts = sampled_texts(sample.cells[index], table.reading)
    verdict, mark = are_label_lists(texts), separator_of(texts)
    if verdict == "maybe" or (verdict == "yes" and mark == ","):
        example = next(text for text in texts if mark in text)
        taken, other, task = "one class", "a list of labels", MultiLabel.kind
        if verdict == "yes":
            taken, other, task = other, taken, Classification.kind
        notices.info(
            f"In the target {quoted(table.names[index])}, {quoted(example)} is taken for {taken}. "
            f"If it is {other}, set data.task: {task}."
        )
    return verdict == "yes"


def joined_task(parts: Sequence[Task], values: Array, options: DataOptions) -> Task:
    """Columns that all say yes or no are labels. `values` holds what was read from each column."""
    if len(parts) == 1:
        return parts[0]
    if empty := [
        part.name for part, own in zip(parts, values.T, strict=True) if np.isnan(own).all()
    ]:
        raise SettingError(
            f"names {listed(empty)}, which no row has. Remove it.", ("data", "target")
        )
    flags = [part for part in parts if isinstance(part, Classification) and _is_yes_or_no(part)]
    if len(flags) == len(parts) and options.task in (None, MultiLabel.kind):
        return MultiLabel.of_columns([_with_yes_positive(part) for part in flags])
    if options.task not in (None, Several.kind, Classification.kind, Regression.kind):
        message = "does not suit these targets. Labels need columns of yes and no. Remove it."
        raise SettingError(message, ("data", "task"))
    return Several.of_columns(parts, np.nanvar(values, axis=0))


def are_ticks(texts: Collection[str]) -> bool:
    """Whether a column's filled cells only ever say yes, so that an empty one says no."""
    return len(texts) == 1 and all(map(_says_yes, texts))


def _says_yes(text: str) -> bool:
    return flag_key(text) in ("1", "x", "✓", "✔")


def _is_yes_or_no(task: Classification) -> bool:
    no, yes = sorted(task.classes, key=_says_yes)[:2]
    return task.width == 2 and _says_yes(yes) and flag_key(no) in ("0", "")


def _with_yes_positive(task: Classification) -> Classification:
    return task.with_positive(max(task.classes, key=_says_yes))
