"""An array of numbers, with the same shape for every sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nntrain.core.errors import InputError, SettingError
from nntrain.core.types import Array, Shape
from nntrain.core.wording import spell_shape
from nntrain.data.dataset import Dataset
from nntrain.data.encoding.base import Encoder
from nntrain.data.encoding.columns import ColumnEncoder
from nntrain.data.encoding.scaler import Scaler, SequenceScaler
from nntrain.data.formats.tables.numbers import LARGEST
from nntrain.data.inputs.base import Input
from nntrain.data.inputs.number import NumberColumn
from nntrain.data.options import DataOptions, Source
from nntrain.layers.base import Graph
from nntrain.tasks import Task


@dataclass(frozen=True)
class ArrayInput(Input):
    name: str
    shape: Shape
    dtype: str
    """The type in which the user holds the values."""
    is_sequence: bool = False
    """Whether the first axis counts steps, of which later data may have another number."""

    def read(self, x: Array, source: Source) -> Array:
        """Check `x`, and return it as rows of this shape, in a type that the kernels take."""
        if x.dtype.kind not in "biuf" or not x.ndim or not x.size:
            raise InputError(
                f"{source}: x must hold rows of numbers, but has type {x.dtype} and shape "
                f"{x.shape}."
            )
        if x.shape == self.shape:  # It is a single sample.
            x = x[None]
        shape = self.shape
        if self.is_sequence and x.ndim == len(shape) + 1:
            shape = (x.shape[1], *shape[1:])
        if [n for n in x.shape[1:] if n != 1] != [n for n in shape if n != 1]:
            # Reshaping would scramble the values where only the axes are in another order.
            verb = "Transpose" if sorted(x.shape[1:]) == sorted(self.shape) else "Reshape"
            raise InputError(
                f"{source}: has samples of {spell_shape(x.shape[1:])}, but the model takes "
                f"{spell_shape(self.shape)}. {verb} x to {('rows', *self.shape)}."
            )
        if x.dtype not in (np.uint8, np.float32, np.float64):
            x = x.astype(np.float32 if x.dtype.itemsize <= 2 else np.float64)
        x = np.require(x.reshape(-1, *shape), requirements=["C", "A"])
        if x.dtype.kind == "f" and max(np.fmax.reduce(x, None), -np.fmin.reduce(x, None)) > LARGEST:
            row = np.argwhere(np.abs(x) > LARGEST)[0, 0]
            raise InputError(
                f"{source}: x[{row}] is infinite or past {LARGEST}. Use NaN for a gap."
            )
        return x

    def fit_encoder(self, data: Dataset, rows: Array, task: Task, options: DataOptions) -> Encoder:
        if options.numbers not in ("robust", "bins") and not (options.screen or options.pairs):
            kind = SequenceScaler if self.is_sequence and len(self.shape) == 2 else Scaler
            return kind.fit(data.x, rows, options.numbers or "standard")
        if len(self.shape) != 1:
            if options.screen or options.pairs:
                key = "screen" if options.screen else "pairs"
                raise SettingError("is only for flat rows. Remove it.", ("data", key))
            raise SettingError(
                f"can be {options.numbers} only for flat rows. Use standard.", ("data", "numbers")
            )
        columns = [NumberColumn(name=f"{self.name}[{index}]") for index in range(self.shape[0])]
        return ColumnEncoder.fit(columns, data, rows, task, options)

    def export(self, name: str, missing: Sequence[str], onnx: Graph) -> str:
        return onnx.input(name, self.dtype, self.shape)

    def draw(self, values: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        if (dtype := np.dtype(self.dtype)).kind in "iu":
            limits = np.iinfo(dtype)
            values = np.clip(np.nan_to_num(values).round(), limits.min, limits.max)
        typed = values.astype(dtype)
        return typed, typed

    def spell(self, value: Array) -> None:
        return None
