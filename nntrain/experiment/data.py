"""An experiment's rows, as read."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nntrain.config import Config
from nntrain.config.plugins import Plugins
from nntrain.core.errors import InputError
from nntrain.core.notices import notices
from nntrain.core.wording import counted, quoted
from nntrain.data.dataset import Dataset, Schema
from nntrain.data.leaks import telltale_columns
from nntrain.data.options import DataOptions, Source
from nntrain.data.reading.sources import read_training
from nntrain.data.reading.tables.schema import TableSchema
from nntrain.data.splits import Fold, split_rows
from nntrain.experiment.warm_start import read_like
from nntrain.layers import Layer, Reshape
from nntrain.model import load


@dataclass(frozen=True)
class Data:
    """The training source as read, and the validation source where there is one."""

    schema: Schema
    train: Dataset
    validation: Dataset

    @staticmethod
    def key(config: Config) -> str:
        """The same for all configs that read the same rows."""
        validation = config.data.validation
        apart = validation.spec() if isinstance(validation, Source) else None
        start = str(config.training.init_from)
        return json.dumps([config.data.what_is_read(), apart, _keeps_constants(config), start])

    @staticmethod
    def read(config: Config, plugins: Plugins = ()) -> "Data":
        options = config.data
        if config.training.init_from is None:
            schema, train = read_training(options, _keeps_constants(config))
        else:
            schema, train = read_like(load(config.training.init_from, plugins).schema, options)
        for name, share in (
            telltale_columns(schema, train) if isinstance(schema, TableSchema) else ()
        ):
            notices.warning(
                f"Column {quoted(name)} alone all but gives away the target: it removes "
                f"{share:.0%} of the error. If it is not known in advance, --ignore it."
            )
        if not isinstance(options.validation, Source):
            return Data(schema, train, train)
        validation = schema.read(options.validation, options.reading())
        if (
            schema.target.classes is not None
            and not (known := validation.y < schema.target.width).all()
        ):
            if not known.any():
                raise InputError(f"{options.validation}: has none of the training classes.")
            unknown = counted(int((~known).sum()), "row")
            notices.warning(f"{options.validation}: left out {unknown} of classes not in training.")
            validation = Dataset(validation.x[known], validation.y[known])
        return Data(schema, train, validation)

    def folds(self, config: Config) -> list[Fold]:
        options, training = config.data, config.training
        if isinstance(options.validation, Source):
            return [Fold(np.arange(len(self.train)), np.arange(len(self.validation)))]
        return split_rows(
            self.train, options.split, options.validation, training.folds, training.seed
        )

    def fingerprints(self) -> list[int]:
        apart = self.validation is not self.train
        return [data.fingerprint() for data in (self.train, *[self.validation] * apart)]

    def require_unchanged(
        self, fingerprints: Sequence[int], options: DataOptions, fix: str
    ) -> None:
        sources = options.train, options.validation
        for now, then, source in zip(self.fingerprints(), fingerprints, sources, strict=False):
            if now != then:
                raise InputError(f"{source}: has changed since the run began. {fix}")


def _keeps_constants(config: Config) -> bool:
    return config.data.numbers in ("shared", "raw") or takes_grid(config.model)


def takes_grid(stack: Sequence[Layer] | None) -> bool:
    """Whether the stack reads columns by position, so none may be dropped or scaled alone."""
    return bool(stack and (isinstance(stack[0], Reshape) or stack[0].index_limit()))
