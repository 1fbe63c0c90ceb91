"""The `data` section of a config."""

import codecs
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from nntrain.core.errors import SettingError
from nntrain.core.files import shown
from nntrain.core.options import Options, Size, one_message, one_or_many, option
from nntrain.core.wording import quoted
from nntrain.layers.pretrained import Published
from nntrain.tasks import TASKS
from nntrain.tasks.labels import LabelSettings

IN_MEMORY = "(in memory)"
"""What a saved config says in place of a frame or an array, which is never copied to disk."""

Kind = Literal["number", "category", "date", "text", "tags", "image", "unused"]
if TYPE_CHECKING:
    TaskName = str
else:
    TaskName = Literal[*TASKS]
Names = Annotated[tuple[str, ...], BeforeValidator(one_or_many)]


@dataclass(frozen=True, eq=False)
class Source:
    """Where rows come from: a path, a frame or an array. `y` holds any separate targets."""

    x: Any
    y: Any = None
    weights: Any = None
    """For data in memory in which every row has a target: each row's weight."""

    @staticmethod
    def of(given: Any) -> Source:
        if isinstance(given, Source):
            return given
        if isinstance(given, dict) and set(given) == {"x", "y"}:
            given = given["x"], given["y"]
        if isinstance(given, tuple) and len(given) == 2:
            return Source(Source.of(given[0]).x, Source.of(given[1]).x)
        if isinstance(given, str | os.PathLike) and not _is_placeholder(given):
            return Source(Path(os.path.expanduser(given)).absolute())  # noqa: PTH111
        return Source(given)

    @property
    def paths(self) -> list[Path]:
        return [part for part in (self.x, self.y) if isinstance(part, Path)]

    @property
    def is_lost(self) -> bool:
        return _is_placeholder(self.x)

    def __str__(self) -> str:
        return shown(self.x) if isinstance(self.x, Path) else "the given data"

    def spec(self) -> Any:
        x, y = (
            os.path.normpath(part) if isinstance(part, Path) else IN_MEMORY
            for part in (self.x, self.y)
        )
        return x if self.y is None else {"x": x, "y": y}


def _is_placeholder(given: Any) -> bool:
    return isinstance(given, str) and given == IN_MEMORY


def _source(given: Any) -> Source:
    source = Source.of(given)
    if not (isinstance(source.x, Path | str) or hasattr(source.x, "shape")):
        raise ValueError("must be one path or {x: FILE, y: FILE}, or in Python a frame or arrays.")
    return source


def _share_or_source(given: Any) -> float | Source:
    try:
        share = float(given) if isinstance(given, str | int | float) else None
    except ValueError:
        share = None
    if share is None:
        return _source(given)
    if not 0 <= share < 1:
        raise ValueError(f"must be a share from 0 to below 1, or a path, but is {quoted(given)}.")
    return share


def _one_alone(given: Any) -> Any:
    return (given or (None,))[0] if isinstance(given, tuple) and len(given) < 2 else given


def _named(given: Any) -> Any:
    return {"name": given} if isinstance(given, str) else given


def _whole(given: Any) -> Any:
    return int(given) if isinstance(given, str) and given.isdecimal() else given


_PATH = {"type": "string"}
_PAIR = {"type": "object", "properties": {"x": _PATH, "y": _PATH}, "required": ["x", "y"]}
_SourceField = Annotated[
    Source,
    PlainValidator(_source),
    PlainSerializer(Source.spec),
    WithJsonSchema({"anyOf": [_PATH, _PAIR]}),
]
_ValidationField = Annotated[
    float | Source,
    PlainValidator(_share_or_source),
    PlainSerializer(lambda value: value.spec() if isinstance(value, Source) else value),
    WithJsonSchema({"anyOf": [{"type": "number"}, _PATH, _PAIR]}),
]


class Reading(Options):
    """Settings for reading a table, for what the file itself leaves ambiguous."""

    encoding: str = option("utf-8", "The text's encoding, such as cp1252 or utf-16.")
    delimiter: str | None = option(None, "The character between cells, or `tab`.")
    sheet: str | None = option(None, "The workbook's sheet to read.")
    header: bool = option(True, "Whether a row names the columns. If not: column1, column2...")
    header_rows: int | None = option(
        None,
        "How many rows the header takes, if units or other notes stand under the names. By "
        "default it is inferred.",
        ge=1,
        le=100,
    )
    header_notes: Names | None = option(
        None, "Cells that mark a row under the names as notes. A model saves those that it met."
    )
    names: Names | None = option(None, "Names for all columns, in place of the file's own.")
    decimal: Literal["point", "comma"] | None = option(None, "The decimal mark.")
    day_first: bool | None = option(None, "Whether 01/02/2024 is the first of February.")
    missing: Names | None = option(None, "Cells that mean a gap in any column, such as -999.")
    ragged: Literal["refuse", "pad", "skip"] = option(
        "refuse", "For a row with the wrong number of cells. `pad` fills short rows with gaps."
    )
    totals: Literal["refuse", "drop", "keep"] = option(
        "refuse", "For a last row that looks like totals."
    )
    legacy: bool = option(
        False,
        "Read, split and encode by the rules of format 1. Models and checkpoints of that format "
        "set it themselves.",
        exclude_if=lambda legacy: not legacy,
    )

    @property
    def suspects_gap_codes(self) -> bool:
        """An empty `missing` says that every number is a real value."""
        return self.missing != () and not self.legacy

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError, ValueError:
            raise ValueError(f"{quoted(name)} is not an encoding. Try cp1252.") from None
        return codecs.lookup(name).name

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        delimiter = "\t" if given in ("tab", "\\t") else given
        if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
            raise ValueError(f'must be one character or "tab", but is {quoted(given)}.')
        return delimiter


ENCODING_KEYS = "numbers", "bins", "one_hot", "min_count", "number_means", "pairs", "screen"
"""The settings that decide how columns become the inputs of a network."""
_Pairs = Annotated[
    tuple[tuple[str, str], ...],
    Field(max_length=20),
    one_message("must be up to 20 pairs of names, such as [[latitude, longitude]]."),
]


class _Roles(Options):
    train: _SourceField = option(..., "The training data. Paths are relative to the config file.")
    test: _SourceField | None = option(None, "What `eval` scores. It never fits or picks anything.")
    validation: _ValidationField = option(0.15, "A share of `train`, a path, or 0 for none.")
    target: Annotated[str | tuple[str, ...] | None, AfterValidator(_one_alone)] = option(
        None, "The table's column to predict, or a list of them."
    )
    ignore: Names = option((), "Columns to leave out.")
    task: TaskName | None = option(None, "Inferred from the target when left out.")
    positive: str | None = option(None, "Of two classes, the one to detect.")
    exact_labels: bool | None = option(
        None,
        "Whether labels that differ only in spelling, such as a and A, are different classes. By "
        "default they are only in an alphabet of both cases.",
    )
    weight: str | None = option(None, "A column of weights for the rows' losses.")
    split: Literal["stratified", "random", "time", "group"] = option(
        "stratified",
        "How validation rows are chosen: `time` takes the latest, `group` whole groups.",
    )
    split_by: str | None = option(
        None, "The column that holds the time or the group. Without it, time is the rows' order."
    )
    keep_together: bool = option(
        True, "Whether copies of a row, and rows that share an id that is no input, share a fold."
    )
    columns: dict[str, Kind] = option({}, "Kinds by column name, in place of those inferred.")
    numbers: Literal["standard", "robust", "bins", "shared", "raw"] | None = option(
        None,
        "`standard` scales each column or channel, and `shared` all alike, as suits pixels. "
        "`robust` scales a column by its quartiles, and cuts off outliers. `bins` adds a "
        "piecewise-linear encoding to that. By default it follows the data and first layer.",
    )
    bins: int = option(32, "The most bins for one column.", ge=1, le=1024)
    one_hot: int = option(
        64,
        "The most values of a category that get an input each. With more, it gets target means.",
        ge=0,
        le=100_000,
    )
    min_count: int = option(1, "Rarer values of a category share one input.", ge=1)
    screen: bool = option(
        False,
        "Use only the numbers that correlate with the target, as each member finds on its own "
        "training rows. It suits tables with more columns than rows.",
        exclude_if=lambda screen: not screen,
    )
    number_means: bool = option(
        False,
        "Give target means also to number columns whose exact values say more than their bins.",
    )
    pairs: _Pairs = option(
        (),
        "Pairs of number columns, such as [[latitude, longitude]], that get the mean target of "
        "their cell in up to five grids, from coarse to fine.",
        exclude_if=lambda pairs: not pairs,
    )
    image_size: Size | None = option(
        None, "Images are stretched to this. By default their typical size, at most about 64x64."
    )
    channels: Annotated[Literal[1, 3], BeforeValidator(_whole)] | None = option(
        None, "1 for grey or 3 for colour. By default, grey if the images are."
    )
    pretrained: bool = option(
        True,
        "Whether the default recipes may download and use pretrained encoders.",
        exclude_if=bool,
    )
    encoders: dict[str, Annotated[Published, BeforeValidator(_named)] | None] = option(
        {},
        "A frozen encoder for each text or image column: a name, {name: ..., size: ...}, or null "
        "for none. Only the default recipes choose any themselves.",
        exclude_if=lambda encoders: not encoders,
    )
    sequences: bool | None = option(
        None, "Whether samples with two axes are (steps, channels), and not grey images."
    )
    context: int | None = option(
        None,
        "How many tokens a language model sees at once. By default 128, or fewer for a short text.",
        ge=1,
        le=1 << 16,
    )
    tokenizer: Annotated[Path, AfterValidator(Path.absolute)] | None = option(
        None, "A tokenizer.json for a language model. By default, each character is a token."
    )
    memory_mb: float = option(
        512, "Rows that take more are cached on disk, mapped, and shuffled in blocks.", ge=0
    )


class DataOptions(Reading, _Roles):
    """Where the data is, what to predict, and how it is read, split and encoded."""

    @model_validator(mode="after")
    def _split_has_its_column(self) -> Self:
        if self.split == "group" and self.split_by is None:
            raise SettingError("needs the group column. Set data.split_by.", ("split",))
        if self.split_by is not None and self.split not in ("time", "group"):
            raise SettingError('needs data.split to be "time" or "group".', ("split_by",))
        return self

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.target,) if isinstance(self.target, str) else self.target or ()

    @property
    def groups_alike_rows(self) -> bool:
        return self.keep_together and not self.legacy

    @property
    def refits(self) -> bool:
        """Whether members are trained again on all rows, as validation took the latest ones."""
        holds_out = bool(self.validation) and not isinstance(self.validation, Source)
        return self.split == "time" and holds_out and not self.legacy

    def labels(self) -> LabelSettings:
        return LabelSettings(self.positive, self.exact_labels, self.legacy, self.task is not None)

    def what_is_read(self) -> dict[str, Any]:
        """The settings that decide the training rows, before they are split and encoded."""
        later = {"test", "validation", "pretrained", "encoders", *ENCODING_KEYS}
        return self.model_dump(mode="json", exclude=later)

    def reading(self) -> dict[str, Any]:
        """The settings for reading tables that differ from their defaults."""
        return self.model_dump(include=set(Reading.model_fields), exclude_defaults=True)
