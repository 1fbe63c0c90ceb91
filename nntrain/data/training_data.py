"""The rows that a run trains and validates on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.notices import notices
from nntrain.core.wording import counted, quoted
from nntrain.data.dataset import Dataset
from nntrain.data.leaks import leaking_columns
from nntrain.data.options import DataOptions, Source
from nntrain.data.reading.schema import Schema
from nntrain.data.reading.sources import read_training, read_training_like
from nntrain.data.splits import Fold, split_rows


@dataclass(frozen=True)
class TrainingData:
    schema: Schema
    train: Dataset
    validation: Dataset
    """The rows that a fold's `validation` refers to: `train`, unless they have their own source."""

    @staticmethod
    def read(options: DataOptions, keep_constant: bool, like: Schema | None) -> "TrainingData":
        """`like` is the schema of the model that training starts from, if there is one."""
        if like is None:
            schema, train = read_training(options, keep_constant)
        else:
            schema, train = read_training_like(like, options)
        for name, share in leaking_columns(schema, train):
            notices.warning(
                f"Column {quoted(name)} alone nearly gives away the target: it removes "
                f"{share:.0%} of the error. If it is not known in advance, --ignore it."
            )
        if not isinstance(options.validation, Source):
            return TrainingData(schema, train, train)
        validation = schema.read(options.validation, options.reading())
        known = schema.target.known(validation.y)
        schema.require_known_targets(validation.y, options.validation, options.reading())
        if not known.all():
            unknown = counted(int((~known).sum()), "row")
            notices.warning(f"{options.validation}: left out {unknown} of classes not in training.")
            validation = Dataset(validation.x[known], validation.y[known])
        return TrainingData(schema, train, validation)

    def folds(self, options: DataOptions, count: int, seed: int) -> list[Fold]:
        if isinstance(options.validation, Source):
            return [Fold(np.arange(len(self.train)), np.arange(len(self.validation)))]
        task = self.schema.target
        return split_rows(self.train, task, options.split, options.validation, count, seed)

    def fingerprints(self) -> list[int]:
        if self.validation is self.train:
            return [self.train.fingerprint()]
        return [self.train.fingerprint(), self.validation.fingerprint()]

    def require_unchanged(
        self, fingerprints: Sequence[int], options: DataOptions, fix: str
    ) -> None:
        sources = options.train, options.validation
        for now, then, source in zip(self.fingerprints(), fingerprints, sources, strict=False):
            if now != then:
                raise InputError(f"{source}: has changed since the run began. {fix}")
