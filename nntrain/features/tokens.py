"""A text as the tokens that an encoder takes."""

from typing import Literal

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.data.formats.text import Tokenizer
from nntrain.data.reading.cache import spacious
from nntrain.features.base import Extractor
from nntrain.layers.base import Graph
from nntrain.layers.steps import real_lengths

_TEXTS_AT_ONCE = 4096


class Tokens(Extractor):
    kind: Literal["tokens"] = "tokens"
    tokenizer: Tokenizer
    length: int
    padding: int

    @property
    def shape(self) -> Shape:
        return (self.length,)

    @property
    def input_name(self) -> str:
        return f"{self.column} (tokens)"

    def read(self, contents: Array, memory_mb: float) -> Array:
        tokens = spacious((len(contents), self.length), np.int32, memory_mb)
        tokens[...] = self.padding
        for start in range(0, len(contents), _TEXTS_AT_ONCE):
            each = self.tokenizer.encode_each(contents[start : start + _TEXTS_AT_ONCE], self.length)
            for row, own in enumerate(each, start):
                tokens[row, : len(own)] = own
        return tokens

    def samples(self, given: Array) -> list[Array]:
        lengths = real_lengths(given, self.padding)
        return [row[:length] for row, length in zip(given, lengths, strict=True)]

    def export(self, onnx: Graph) -> str:
        return onnx.Cast(onnx.input(self.input_name, np.int64, self.shape), to=np.float32)

    def draw(self, rows: int, rng: np.random.Generator) -> tuple[Array, Array]:
        tokens = rng.integers(self.tokenizer.size, size=(rows, self.length))
        tokens[np.arange(self.length) > rng.integers(self.length, size=(rows, 1))] = self.padding
        return tokens, tokens

    def export_metadata(self) -> dict[str, str]:
        name = self.column
        return {
            f"{name} (tokenizer)": self.tokenizer.definition,
            f"{name} (padding)": str(self.padding),
        }
