"""Data that comes as one long text, for a language model."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from nntrain.core.errors import InputError, SettingError
from nntrain.core.notices import notices
from nntrain.core.types import Array, Shape
from nntrain.core.wording import counted, listed
from nntrain.data.dataset import Dataset, Text
from nntrain.data.encoding.base import Encoder
from nntrain.data.encoding.scaler import Scaler
from nntrain.data.formats.text import (
    MOST_UNKNOWN,
    UNKNOWN,
    Characters,
    Tokenizer,
    is_text_file,
    text_blocks,
)
from nntrain.data.inputs import ArrayInput
from nntrain.data.options import DataOptions, Source
from nntrain.data.reading.arrays import refuse_table_settings
from nntrain.data.reading.cache import Allocator
from nntrain.data.reading.schema import Schema
from nntrain.tasks import Language
from nntrain.tasks.tagging import NO_TARGET

_CONTEXT, _SHORTEST_CONTEXT, _FEWEST_WINDOWS = 128, 8, 200


class TextSchema(Schema):
    kind: Literal["text"] = "text"
    vocabulary: Characters | Tokenizer = Field(discriminator="kind")
    encoding: str

    @property
    def context(self) -> int:
        return self.target.answers

    @property
    def shape(self) -> Shape:
        return (self.context,)

    @cached_property
    def inputs(self) -> tuple[ArrayInput]:
        return (ArrayInput("tokens", self.shape, "int64"),)

    @property
    def sample_name(self) -> str:
        return "window"

    def token_count(self, data: Dataset) -> int:
        return self.vocabulary.size

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"context": self.context}

    def export_metadata(self) -> dict[str, str]:
        return {"vocabulary": self.vocabulary.model_dump_json()}

    def split(self, x: Array) -> list[Array]:
        return [x]

    def fit_encoder(self, data: Dataset, rows: Array, options: DataOptions) -> Encoder:
        return Scaler.fit(data.x, rows, "raw")

    def continued(self, options: DataOptions) -> tuple[Self, DataOptions]:
        if options.context not in (None, self.context):
            message = f"is {self.context} in the saved model, and cannot change. Remove it."
            raise SettingError(message, ("data", "context"))
        if options.tokenizer and Tokenizer.of(options.tokenizer) != self.vocabulary:
            message = "is not the saved model's, which cannot change. Remove it."
            raise SettingError(message, ("data", "tokenizer"))
        return self.model_copy(update={"encoding": options.encoding}), options

    def chunks(
        self,
        source: Source,
        labelled: bool,
        keep: Sequence[str] = (),
        reading: Mapping[str, Any] | None = None,
    ) -> Iterator[Dataset]:
        """Every token but the first is a target once, so the last window may be short."""
        if not labelled:
            raise InputError(
                "This is a language model, which has no rows to predict. Use generate or eval."
            )
        encoding, rest = (reading or {}).get("encoding", self.encoding), np.empty(0, np.int32)
        total = 0
        for block in _token_blocks(source, self.vocabulary, encoding):
            total += len(block)
            rest = np.concatenate([rest, block])
            if len(rest) > self.context:
                yield (windows := Text.of(rest, self.context))
                rest = rest[windows.x.size :]
        if total < 2:
            raise InputError(f"{source}: has no text to score. Add some.")
        if len(rest) > 1:
            last = Text.of(np.resize(rest, self.context + 1), self.context)
            yield Dataset(
                last.x, np.where(np.arange(self.context) < len(rest) - 1, last.y, NO_TARGET)
            )


def is_language(options: DataOptions) -> bool:
    if options.task is not None:
        return options.task == Language.kind
    path = options.train.x
    if options.target or options.train.y is not None or not isinstance(path, Path):
        return False
    return bool(options.context or options.tokenizer) or is_text_file(path)


def read_tokens(
    options: DataOptions, allocate: Allocator, saved: TextSchema | None = None
) -> tuple[TextSchema, Dataset]:
    """The dataset's `x` is all the tokens in a row, as the cache holds them."""
    refuse_table_settings(options)
    source, vocabulary = options.train, saved.vocabulary if saved else _vocabulary(options)
    dtype = np.min_scalar_type(vocabulary.size - 1)
    # Their number is not known in advance, and they may not fit in memory.
    with tempfile.SpooledTemporaryFile(int(options.memory_mb * 1e6 / 2) + 1) as file:
        for block in _token_blocks(source, vocabulary, options.encoding):
            file.write(block.astype(dtype).data)
        count = file.tell() // dtype.itemsize
        context = saved.context if saved else options.context or _default_context(count)
        if count <= 2 * context or vocabulary.size < 2:
            raise InputError(
                f"{source}: has {counted(count, 'token')} of {counted(vocabulary.size, 'kind')}, "
                f"which is too little to learn from with a context of {context:,}. Add more text."
            )
        tokens = allocate((count,), dtype)
        file.seek(0)
        file.readinto(tokens.data)
    task = Language(name="text", classes=(), width=vocabulary.size, shape=(context,))
    schema = TextSchema(target=task, vocabulary=vocabulary, encoding=options.encoding)
    return schema, Dataset(tokens, np.empty(0))


def _vocabulary(options: DataOptions) -> Characters | Tokenizer:
    if options.tokenizer is not None:
        return Tokenizer.of(options.tokenizer)
    return Characters.of(text_blocks(_path_of(options.train), options.encoding))


def _default_context(tokens: int) -> int:
    context = _CONTEXT
    while context > _SHORTEST_CONTEXT and tokens < _FEWEST_WINDOWS * context:
        context //= 2
    return context


def _token_blocks(
    source: Source, vocabulary: Characters | Tokenizer, encoding: str
) -> Iterator[Array]:
    """Characters that training never saw are left out, as the model can say nothing of them."""
    unknown: Counter[str] = Counter()
    total = 0
    for block in text_blocks(_path_of(source), encoding):
        tokens = vocabulary.encode(block)
        unknown.update(block[index] for index in np.flatnonzero(tokens == UNKNOWN))
        total += len(tokens)
        yield tokens[tokens != UNKNOWN]
    if unknown:
        found = (
            f"{unknown.total():,} of its {counted(total, 'character')} are not in the model's "
            f"alphabet, such as {listed(character for character, _ in unknown.most_common(5))}"
        )
        if unknown.total() > MOST_UNKNOWN * total:
            raise InputError(f"{source}: {found}. Check the file, or train on text like it.")
        notices.warning(f"{source}: {found}. They are left out.")


def _path_of(source: Source) -> Path:
    if not isinstance(source.x, Path) or source.y is not None:
        raise InputError(f"{source}: a language model reads one text file. Give its path.")
    return source.x
