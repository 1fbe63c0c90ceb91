"""A column of categories."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from nntrain.core.types import Array
from nntrain.data.encoding.lookups import Lookup
from nntrain.data.inputs.column import FREE_TEXT, ID_OR_NAME, ValueColumn
from nntrain.data.options import DataOptions, Reading
from nntrain.layers.base import Graph
from nntrain.tasks.labels import FLAGS, are_flags, flag_key, label_key

if TYPE_CHECKING:
    from nntrain.data.formats.tables.cells import CellReader
    from nntrain.data.formats.tables.table import Cells, Table

MAX_CATEGORY_VALUES = 200_000
_TEXTS_EXAMINED = 2000


class CategoryColumn(ValueColumn):
    """It is read as codes, with -1 for an unseen value, and encoded one-hot and by target means."""

    kind: Literal["category"] = "category"
    can_be_target = True
    continuous = False
    flag: bool = False
    """Whether its values are yes and no, whose many spellings are then one."""

    @property
    def key(self) -> Callable[[str], str]:
        return flag_key if self.flag else label_key

    def fitted(self, cells: Cells, reading: Reading) -> Self:
        from nntrain.data.formats.tables.cells import sampled_texts

        keys = {label_key(text) for text in sampled_texts(cells, reading, 100)}
        return self.model_copy(update={"flag": True}) if are_flags(keys) else self

    @cached_property
    def codes_by_key(self) -> dict[str, int]:
        return {self.key(spelling): code for spelling, code in self.codes.items()}

    def reader(self, table: Table, index: int, training: bool = False) -> CellReader:
        from nntrain.data.formats.tables.cells import CategoryReader

        if training:
            return CategoryReader(table, index, self.name, {}, {}, MAX_CATEGORY_VALUES, self.key)
        return CategoryReader(table, index, self.name, self.codes, self.codes_by_key, 0, self.key)

    def why_too_varied(self, values: Array, cells: Cells, table_rows: int) -> str | None:
        from nntrain.data.formats.tables.table import distinct

        counts = np.unique(values, return_counts=True)[1]
        filled = [text for text in distinct(cells)[0] if text]
        wordy = np.mean([text.count(" ") for text in filled[:_TEXTS_EXAMINED]]) >= 3
        singles = np.count_nonzero(counts == 1)
        if wordy and singles >= 20 and singles > (len(values) - counts.max()) / 2:
            return FREE_TEXT
        return ID_OR_NAME if singles > 0.6 * len(values) else None

    def may_look_up(self, options: DataOptions) -> bool:
        return True

    def lookup(self, values: Array, folds: Array, targets: Array, options: DataOptions) -> Lookup:
        """The commonest values get a one-hot input each, and the rest share one."""
        codes = np.where(values >= 0, values, -1).astype(np.intp)
        counts = np.bincount(codes + 1)[1:]
        levels = np.flatnonzero(counts)
        positions, counts = np.append(np.cumsum(counts > 0) - 1, -1), counts[levels]
        common = np.argsort(-counts, kind="stable")[: options.one_hot]
        common = np.sort(common[counts[common] >= options.min_count])
        slots = np.full(len(levels), len(common))
        slots[common] = np.arange(len(common))
        return Lookup(
            levels.astype(np.float32), positions[codes], slots, len(levels) > options.one_hot
        )

    def export(self, name: str, missing: Sequence[str], onnx: Graph) -> str:
        # ONNX matches text exactly, so the usual other spellings are listed as well.
        codes = {
            form: code
            for text, code in self.codes.items()
            for form in (text.lower(), text.upper(), text.title(), label_key(text), f"{text}.0")
            if label_key(form) == label_key(text)
        }
        for word in FLAGS if self.flag else ():
            if (code := self.codes_by_key.get(flag_key(word))) is not None:
                codes |= dict.fromkeys((word, word.upper(), word.title()), code)
        codes |= dict.fromkeys(missing, self.codes_by_key.get("", -1)) | self.codes
        found = onnx.LabelEncoder(
            onnx.input(name, object),
            domain="ai.onnx.ml",
            keys_strings=list(codes),
            values_int64s=list(codes.values()),
            default_int64=-1,
        )
        return onnx.Unsqueeze(onnx.Cast(found, to=np.float64), [1])

    def draw(self, values: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        texts = np.array([*self.codes, "\x01unseen"], object)
        chosen = rng.integers(len(texts), size=len(values))
        return texts[chosen], np.array([*self.codes.values(), -1])[chosen]

    def spell(self, value: Array) -> str:
        return next((text for text, code in self.codes.items() if code == value), "(unseen)")
