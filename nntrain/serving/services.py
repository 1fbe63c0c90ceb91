"""From the rows of a request to those of its answer, for each kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.options import fold_name
from nntrain.core.wording import spell_shape
from nntrain.data.dataset import Dataset
from nntrain.data.inputs import InputColumn
from nntrain.data.reading.images import ImageSchema
from nntrain.data.reading.text import TextSchema
from nntrain.evaluation.predictions import answers, require_possible
from nntrain.model import Model
from nntrain.serving.known_cells import KnownCells
from nntrain.serving.uploads import Row, as_files, place_of

MOST_TOKENS = 10_000
_IMAGE = {"type": "string", "contentEncoding": "base64", "description": "An image file's bytes."}
_VALUES_LISTED = 30


class Service(ABC):
    is_quick = False
    """Whether one row takes well under a millisecond."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @abstractmethod
    def fields(self) -> dict[str, Row]:
        """The JSON Schema of each cell that a row must have."""

    def read(self, rows: list[Row]) -> list[Dataset]:
        """The rows hold the `fields`, and nothing else."""
        return list(self.model.chunks(rows, labelled=False))

    def example(self) -> Row:
        return dict.fromkeys(self._names)

    def row_schema(self) -> Row:
        return {"type": "object", "properties": self.fields(), "required": list(self._names)}

    def answer_schema(self) -> Row:
        task = self.model.task
        columns = task.output_columns(np.zeros((task.answers, task.width)), self.model.decision)
        kinds = {name: "string" if own.dtype == object else "number" for name, own in columns}
        for number in task.numbers():
            kinds |= dict.fromkeys([f"lower{number.suffix}", f"upper{number.suffix}"], "number")
        if self.model.background is not None:
            schema, estimates = self.model.schema, np.zeros((1, task.width))
            for suffix in task.explained(estimates, self.model.decision):
                names = self.model.features.columns(schema)
                kinds |= {f"base{suffix}": "number"} | {
                    f"effect{suffix}_{name}": "number" for name in names
                }
                kinds |= {
                    f"words{suffix}_{own.name}": "string"
                    for own in schema.used
                    if own.kind == "text"
                }
        return {
            "type": "object",
            "properties": {name: {"type": [kind, "null"]} for name, kind in kinds.items()},
        }

    def answer(self, rows: Sequence[Row], interval: float | None, explain: bool) -> list[Row]:
        require_possible(self.model, interval, explain)
        found: list[Row] = []
        for chunk in self.read([self._cells(row, index) for index, row in enumerate(rows)]):
            for _, columns in answers(self.model, chunk, interval, explain):
                names = [name for name, _ in columns]
                cells = zip(*(values.tolist() for _, values in columns), strict=True)
                found += (dict(zip(names, own, strict=True)) for own in cells)
        return found

    def _cells(self, row: Row, index: int) -> Row:
        """Names match as in a file. A row needs them all, as a lost one would pass for a gap."""
        if not all(name in row for name in self._names):
            folded = {fold_name(name): cell for name, cell in row.items()}
            row = {n: folded[key] for n in self._names if (key := fold_name(n)) in folded} | row
        for name in self._names:
            if name not in row:
                raise InputError(
                    f"{place_of(index, name)} is missing. Add it, with null for a gap."
                )
        return {name: row[name] for name in self._names}

    @cached_property
    def _names(self) -> tuple[str, ...]:
        return tuple(self.fields())


class TableService(Service):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.images = [own.name for own in model.schema.used if own.kind == "image"]
        self.is_quick = not model.features.backbones and not self.images
        self.known = None if model.features else KnownCells(model)

    def fields(self) -> dict[str, Row]:
        return {
            own.name: _column_schema(own) for own in self.model.schema.used if not own.is_derived
        }

    def read(self, rows: list[Row]) -> list[Dataset]:
        if self.known is not None and len(rows) == 1:
            return [self.known.read(rows[0])]
        with as_files(rows, self.images):
            return super().read(rows)


class ImageService(Service):
    def fields(self) -> dict[str, Row]:
        return {"image": _IMAGE}

    def read(self, rows: list[Row]) -> list[Dataset]:
        for index, row in enumerate(rows):
            if not row["image"]:
                raise InputError(
                    f"{place_of(index, 'image')} is empty. Send a file's bytes, in base64."
                )
        with as_files(rows, ["image"]):
            return list(self.model.chunks([row["image"] for row in rows], labelled=False))


class ArrayService(Service):
    def fields(self) -> dict[str, Row]:
        schema: Row = {"type": ["number", "null"]}
        for axis, size in reversed(list(enumerate(self.model.schema.shape))):
            is_free = axis == 0 and self.model.schema.holds_sequences
            schema = {"type": "array", "items": schema, "minItems": 1 if is_free else size}
            schema |= {} if is_free else {"maxItems": size}
        return {"x": schema}

    def example(self) -> Row:
        return {"x": np.zeros(self.model.schema.shape).tolist()}

    def read(self, rows: list[Row]) -> list[Dataset]:
        """Each is read alone, as sequences differ in length."""
        chunks: list[Dataset] = []
        for index, row in enumerate(rows):
            try:
                chunks += self.model.chunks(np.array([row["x"]], float), labelled=False)
                self.model.head.require_tokens(chunks[-1].x)
            except InputError as error:
                raise InputError(f"{place_of(index, 'x')}: {error}") from error
            except (ValueError, TypeError, OverflowError) as error:
                wanted = spell_shape(self.model.schema.shape)
                raise InputError(
                    f"{place_of(index, 'x')} must be nested lists of {wanted} numbers."
                ) from error
        return [Dataset.joined(chunks)] if len({own.x.shape for own in chunks}) == 1 else chunks


class LanguageService(Service):
    _OPTIONS = {"length": "integer", "temperature": "number", "top_k": "integer", "seed": "integer"}  # noqa: RUF012

    def fields(self) -> dict[str, Row]:
        return {"prompt": {"type": "string"}}

    def row_schema(self) -> Row:
        options = {name: {"type": kind, "minimum": 0} for name, kind in self._OPTIONS.items()}
        return super().row_schema() | {"properties": self.fields() | options}

    def answer_schema(self) -> Row:
        return {"type": "object", "properties": {"text": {"type": "string"}}}

    def example(self) -> Row:
        return {"prompt": "", "length": 1}

    def answer(self, rows: Sequence[Row], interval: float | None, explain: bool) -> list[Row]:
        require_possible(self.model, interval, explain)
        found, left = [], MOST_TOKENS
        for index, row in enumerate(rows):
            options = {"length": 200} | {name: row[name] for name in self._OPTIONS if name in row}
            for name, value in options.items():
                if not isinstance(value, int | float) or not 0 <= value < 2**63:
                    raise InputError(f"{place_of(index, name)} must be a number from 0 up.")
            if (left := left - options["length"]) < 0:
                raise InputError(
                    f"{place_of(index, 'length')}: the limit is {MOST_TOKENS:,} tokens in all."
                )
            prompt = self._cells(row, index)["prompt"]
            try:
                found.append({"text": self.model.generate(prompt, **options)})
            except InputError as error:
                raise InputError(f"The given data, row {index + 1}: {error}") from error
        return found


def service_for(model: Model) -> Service:
    if isinstance(model.schema, TextSchema):
        return LanguageService(model)
    if isinstance(model.schema, ImageSchema):
        return ImageService(model)
    return TableService(model) if model.schema.used else ArrayService(model)


def _column_schema(column: InputColumn) -> Row:
    if column.kind == "image":
        return _IMAGE | {"type": ["string", "null"]}
    kinds = {
        "text": ["string"],
        "tags": ["string", "array"],
        "category": ["string", "number", "boolean"],
    }
    schema: Row = {
        "type": [*kinds.get(column.kind, ["number", "string"]), "null"],
        "description": column.kind,
    }
    if column.codes:
        schema["examples"] = list(column.codes)[:_VALUES_LISTED]
    elif column.training_range is not None:
        low, high = (column.spell(np.array(edge)) for edge in column.training_range)
        schema["description"] += f", in training from {low} to {high}"
    return schema
