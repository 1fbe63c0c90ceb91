"""The rows that a run trains and validates on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nntrain.core.errors import InputError, SettingError
from nntrain.core.notices import notices
from nntrain.core.types import Array
from nntrain.core.wording import counted, quoted
from nntrain.data.copies import copied_from, copied_windows, find_copies, joined, sharing_a_cell
from nntrain.data.dataset import Dataset, Text
from nntrain.data.inputs import UnusedColumn
from nntrain.data.leaks import score_warnings
from nntrain.data.near_copies import near_copies
from nntrain.data.options import DataOptions, Source
from nntrain.data.reading.images import ImageSchema
from nntrain.data.reading.schema import Schema
from nntrain.data.reading.sources import read_training, read_training_like
from nntrain.data.reading.tables.schema import TableSchema
from nntrain.data.splits import (
    MOST_HELD_WINDOWS,
    NOT_FOR_TEXT,
    Fold,
    inner_folds,
    split_rows,
    split_text,
)

_FEWEST_NEW_WINDOWS = 50


@dataclass(frozen=True)
class TrainingData:
    schema: Schema
    train: Dataset
    validation: Dataset
    """The rows that a fold's `validation` refers to: `train`, unless they have their own source."""
    distinct_rows: int
    """How many training rows there are, without their copies."""

    @staticmethod
    def read(
        options: DataOptions, keep_constant: bool, like: Schema | None, padding: int | None = None
    ) -> TrainingData:
        """`like` is the schema of the model that training starts from, if there is one, and
        `padding` is the stack's padding token.
        """
        if like is None:
            schema, train = read_training(options, keep_constant)
        else:
            schema, train = read_training_like(like, options)
        if options.train.weights is not None:
            train = replace(train, weights=options.train.weights)
        if padding is not None:
            schema, train = schema.with_padding(train, padding)
        copies = None
        if isinstance(train, Text):
            train, distinct = _with_copied_windows(train, options)
        else:
            if options.split == "time" and options.split_by is None:
                train = replace(train, split_key=np.arange(len(train), dtype=float))
            unique = schema.texts_and_images if options.groups_alike_rows else []
            copies = find_copies(train, not unique) if options.groups_alike_rows else None
            train, distinct = _with_groups(train, copies, options, schema.sample_name)
            for column in unique:
                shared = sharing_a_cell(train.x[:, column], train.y)
                train = _kept_together(train, shared, quoted(schema.used[column].name))
            if isinstance(schema, ImageSchema) and options.groups_alike_rows:
                train = _kept_together(train, near_copies(train.x), "image")
            train = replace(train, inner_folds=inner_folds(train, by_position=options.legacy))
            for warning in score_warnings(schema, train, options):
                notices.warning(warning)
        if not isinstance(options.validation, Source):
            return TrainingData(schema, train, train, distinct)
        return TrainingData(
            schema, train, _read_validation(schema, train, copies, options), distinct
        )

    @property
    def as_read(self) -> TrainingData:
        """The rows before any features were made of them."""
        return self

    def without(self, names: Collection[str]) -> TrainingData:
        """The same rows of a table, without these columns."""
        schema = self.schema
        if not isinstance(schema, TableSchema) or not names:
            return self
        kept = [index for index, column in enumerate(schema.used) if column.name not in names]
        schema = schema.with_columns({name: UnusedColumn(name=name) for name in names})
        train = validation = replace(self.train, x=self.train.x.take(kept, axis=1))
        if self.validation is not self.train:
            validation = replace(self.validation, x=self.validation.x.take(kept, axis=1))
        return TrainingData(schema, train, validation, self.distinct_rows)

    def folds(self, options: DataOptions, count: int, seed: int) -> list[Fold]:
        if isinstance(options.validation, Source):
            return [Fold(np.arange(len(self.train)), np.arange(len(self.validation)))]
        if isinstance(self.train, Text):
            return [split_text(self.train, options.validation, count)]
        task = self.schema.target
        return split_rows(self.train, task, options.split, options.validation, count, seed)

    def fingerprints(self) -> list[int]:
        train, validation = self.as_read.train, self.as_read.validation
        if validation is train:
            return [train.fingerprint()]
        return [train.fingerprint(), validation.fingerprint()]

    def require_unchanged(
        self, fingerprints: Sequence[int], options: DataOptions, fix: str
    ) -> None:
        sources = options.train, options.validation
        for now, then, source in zip(self.fingerprints(), fingerprints, sources, strict=False):
            if now != then:
                raise InputError(f"{source}: has changed since the run began. {fix}")


def _with_copied_windows(text: Text, options: DataOptions) -> tuple[Text, int]:
    if options.split not in ("stratified", "random"):
        raise SettingError(NOT_FOR_TEXT, ("data", "split"))
    if not options.keep_together or not (is_copy := copied_windows(text, MOST_HELD_WINDOWS)).any():
        return text, len(text)
    distinct = int(np.sum(~is_copy))
    if distinct < min(_FEWEST_NEW_WINDOWS, max(2, len(text) / 2)):
        notices.warning(f"{options.train}: mostly repeats itself, so its score is too good.")
        return text, len(text)
    if distinct < 0.95 * len(text):
        share = 1 - distinct / len(text)
        notices.info(
            f"{options.train}: {share:.0%} of it repeats earlier text, and never validates."
        )
    return replace(text, is_copy=is_copy), distinct


def _with_groups(
    train: Dataset, copies: Array | None, options: DataOptions, noun: str
) -> tuple[Dataset, int]:
    """Mark the rows that must stay together, and count the rows that are no copy of another."""
    groups = None
    if options.split != "time" and train.split_key is not None:
        groups = np.unique(train.split_key, return_inverse=True)[1]
    if copies is None:
        return replace(train, groups=groups), len(train)
    extra = int(np.count_nonzero(copies != np.arange(len(train))))
    notices.info(
        f"{options.train}: {extra:,} of its {counted(len(train), noun)} "
        f"{'is a copy of another' if extra == 1 else 'are copies of others'}. "
        "None is scored by a network that trained on its copy."
    )
    groups = copies if groups is None else joined(groups, copies)
    return replace(train, groups=groups), len(train) - extra


def _kept_together(train: Dataset, shared: Array, name: str) -> Dataset:
    """`shared` gives, for each row, the first that has the same text or image."""
    if np.array_equal(shared, np.arange(len(train))):
        return train
    groups = shared if train.groups is None else joined(train.groups, shared)
    if np.any(groups[shared] != groups):
        notices.warning(
            f"Rows with the same {name} cannot be kept in one fold, as that would join "
            "most rows. The score holds for values of it that training has seen."
        )
    return replace(train, groups=groups)


def _read_validation(
    schema: Schema, train: Dataset, copies: Array | None, options: DataOptions
) -> Dataset:
    source = options.validation
    assert isinstance(source, Source)
    rows = schema.read(source, options.reading())
    schema.require_known_targets(rows.y, source, options.reading())
    if isinstance(train, Text) and len(rows) > 1:
        rows = Dataset(rows.x[:-1], rows.y[:-1])  # A short last window would never count as a copy.
    kept = schema.target.known(rows.y)
    if not kept.all():
        unknown = counted(int((~kept).sum()), "row")
        notices.warning(f"{source}: left out {unknown} of classes not in training.")
    if options.groups_alike_rows:
        copied = kept & copied_from(train.x, copies, rows.x, not schema.texts_and_images)
        if copied.any() and copied.sum() == kept.sum():  # Validating on training rows is a choice.
            notices.warning(f"{source}: only repeats training data, so its score is too good.")
        elif copied.any():
            found = counted(int(copied.sum()), schema.sample_name)
            notices.warning(f"{source}: left out {found} that training has too.")
            kept &= ~copied
    return rows if kept.all() else rows.take(kept)
