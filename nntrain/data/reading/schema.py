"""What a model remembers about its training data."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.options import Options
from nntrain.core.types import Array, Shape
from nntrain.core.wording import listed
from nntrain.data.dataset import Dataset
from nntrain.data.encoding.base import Encoder
from nntrain.data.inputs import Column, ContentColumn, Input, InputColumn
from nntrain.data.options import DataOptions, Source
from nntrain.tasks.storage import SavedTask


class Schema(Options):
    """A sample's named inputs and its target. It reads later data as the training data was read."""

    target: SavedTask

    if TYPE_CHECKING:

        @property
        def shape(self) -> Shape:
            """The shape of one row of `Dataset.x`."""

    @property
    @abstractmethod
    def inputs(self) -> Sequence[Input]: ...

    @abstractmethod
    def split(self, x: Array) -> list[Array]:
        """A view of each input's part of `Dataset.x`."""

    @abstractmethod
    def fit_encoder(self, data: Dataset, rows: Array, options: DataOptions) -> Encoder: ...

    @abstractmethod
    def chunks(
        self,
        source: Source,
        labelled: bool,
        keep: Sequence[str] = (),
        reading: Mapping[str, Any] | None = None,
    ) -> Iterator[Dataset]:
        """Stream `source`. With `labelled`, read targets too, and leave out rows without one."""

    def read(self, source: Source, reading: Mapping[str, Any] | None = None) -> Dataset:
        chunks = list(self.chunks(source, True, reading=reading))
        if not sum(map(len, chunks)):
            raise InputError(f"{source}: has no rows with a target. Add some.")
        return Dataset.joined(chunks)

    def identified(
        self, source: Source, reading: Mapping[str, Any], positions: Array
    ) -> list[dict[str, str]]:
        """What tells a person which rows these are, among those of `source` that have a target."""
        return [{} for _ in positions]

    @property
    def all_columns(self) -> Sequence[Column]:
        """A table's columns, used or not, except for the target."""
        return ()

    @property
    def used(self) -> Sequence[InputColumn]:
        """The columns that are inputs."""
        return ()

    @property
    def content_columns(self) -> list[ContentColumn]:
        """The columns of texts, tags or images. They are not among the `inputs`."""
        return [column for column in self.used if isinstance(column, ContentColumn)]

    @property
    def texts_and_images(self) -> list[int]:
        """Their positions in `used`. Unlike other values, two are hardly ever equal by chance."""
        return [index for index, column in enumerate(self.used) if column.kind in ("text", "image")]

    @property
    def missing(self) -> Sequence[str]:
        """The cells that `data.missing` reads as missing values."""
        return ()

    @property
    def holds_images(self) -> bool:
        return False

    @property
    def holds_sequences(self) -> bool:
        return False

    def with_padding(self, data: Dataset, token: int | None) -> tuple[Self, Dataset]:
        """This schema and its training rows, for sequences that are padded with `token` or NaN."""
        return self, data

    def as_training_rows(self, data: Dataset, source: Source) -> Dataset:
        """Rows that `read` gave, for a run that starts from this schema's model."""
        return data

    def token_count(self, data: Dataset) -> int:
        """How many tokens an embedding needs for these rows."""
        return max(int(np.nan_to_num(np.fmax.reduce(data.x, None))), 0) + 1

    def export_metadata(self) -> dict[str, str]:
        return {}

    @property
    def sample_name(self) -> str:
        return "image" if self.holds_images else "row"

    def require_known_targets(self, y: Array, source: Source, reading: Mapping[str, Any]) -> None:
        """Refuse rows to score if none has a class of training: they are spelled another way."""
        if not self.target.known(y).any():
            labels = next(self.chunks(source, labelled=True, reading=reading)).labels
            raise InputError(
                f"{source}: has none of the training classes. Its labels are {listed(labels)}, but "
                f"training had {listed(self.target.label_names)}. Spell them in the same way."
            )

    def feature_names(self) -> list[str]:
        """A name for each position along the first axis of what `inputs` read."""
        return [f"x[{index}]" for index in range(self.shape[0])]

    def continuous_values(self) -> int:
        """How many of a sample's values are quantities, unlike the codes of categories."""
        return math.prod(self.shape)

    def settings(self) -> dict[str, Any]:
        """The settings in a config's `data` section that were inferred from the data."""
        return self.target.settings()

    def continued(self, options: DataOptions) -> tuple[Self, DataOptions]:
        """Reconcile this saved schema with the options of a run that starts from its model."""
        return self, options

    def suspects_gap_codes(self, reading: Mapping[str, Any]) -> bool:
        """Whether to look for codes such as -999 in a later file's targets."""
        return False

    def covering(self, data: Dataset) -> Self:
        """This schema for a model that has also been trained on `data`."""
        return self

    def with_target_of(self, other: Schema) -> Self:
        return self.model_copy(update={"target": other.target})
