"""Hashed n-grams of words and of characters, weighted by TF-IDF."""

import re
import unicodedata
from functools import cached_property, lru_cache
from itertools import chain, islice, pairwise
from typing import Literal
from zlib import crc32

import numpy as np

from nntrain.core.types import Array, Shape
from nntrain.data.dataset import subsample
from nntrain.data.reading.cache import spacious
from nntrain.features.base import Extractor
from nntrain.layers.base import Graph

BUCKETS = 1 << 22
_MARKS = r"!-/:-@\[-`{-~\u2010-\u2bff\u3001-\u303f\U0001f000-\U0001faff"
_WORD = re.compile(rf"[{_MARKS}]|[^\s{_MARKS}]+")
_MOST_CHARACTERS = 20_000
_MOST_IN_A_TEXT, _FEWEST_IN_A_TEXT, _MOST_IN_ALL = 1024, 48, 1 << 24
_COUNTED_TEXTS = 50_000
_MOST_SPARSE, _MOST_DENSE = 60_000, 2_000


class Ngrams(Extractor):
    """Each n-gram of a text counts once, times its inverse document frequency. The result is scaled
    to a length of 1.
    """

    kind: Literal["ngrams"] = "ngrams"
    length: int
    """The most n-grams that are read of a text."""
    vocabulary: tuple[int, ...]
    """The hashes that are common enough to be inputs."""
    idf: tuple[float, ...]
    first: int | None
    """For `sparse_dense`, the index of the vocabulary's first entry. Without it, each entry is an
    input of its own."""

    @staticmethod
    def fitted(column: str, texts: Array, first: int | None) -> Ngrams:
        """The more rows there are, the fewer n-grams each may have."""
        most = min(max(_MOST_IN_ALL // len(texts), _FEWEST_IN_A_TEXT), _MOST_IN_A_TEXT)
        distinct = np.array(list(dict.fromkeys(texts)), object)
        found = _hashed(distinct[subsample(np.arange(len(distinct)), _COUNTED_TEXTS)], most, np.inf)
        length = max(1, int(np.quantile(np.sum(found >= 0, axis=1), 0.99)))
        found = found[:, :length]
        hashes, counts = np.unique(found[found >= 0], return_counts=True)
        size = min(np.sum(counts > 1), _MOST_DENSE if first is None else _MOST_SPARSE)
        common = np.argsort(-counts, kind="stable")[:size]
        idf = 1 + np.log((1 + len(found)) / (1 + counts[common]))
        return Ngrams(
            column=column,
            length=length,
            vocabulary=tuple(hashes[common].tolist()) or (0,),
            idf=tuple(idf.round(3).tolist()) or (1,),
            first=first,
        )

    @property
    def shape(self) -> Shape:
        return (len(self.vocabulary),) if self.first is None else (2 * self.length,)

    @property
    def group(self) -> str:
        return "columns" if self.first is None else "ngrams"

    @property
    def input_name(self) -> str:
        return f"{self.column} (ngrams)"

    def read(self, contents: Array, memory_mb: float) -> Array:
        return _hashed(contents, self.length, memory_mb)

    def values(self, given: Array) -> Array:
        positions, idf = self._tables
        found = positions[given]
        weights = idf[found]
        weights /= np.maximum(np.sqrt(np.vecdot(weights, weights))[:, None], 1)
        if self.first is None:
            dense = np.zeros((len(given), len(idf)), np.float32)
            np.put_along_axis(dense, found, weights, axis=1)
            return dense[:, 1:]
        pairs = np.empty((len(given), 2 * self.length), np.float32)
        pairs[:, 0::2], pairs[:, 1::2] = np.maximum(found - 1, 0) + self.first, weights
        return pairs

    def export(self, onnx: Graph) -> str:
        found = onnx.LabelEncoder(
            onnx.input(self.input_name, np.int64, [self.length]),
            domain="ai.onnx.ml",
            keys_int64s=self.vocabulary,
            values_int64s=range(1, len(self.vocabulary) + 1),
            default_int64=0,
        )
        weights = onnx.Gather(self._tables[1], found)
        weights = onnx.Div(weights, onnx.Max(onnx.ReduceL2(weights, [1]), 1.0))
        if self.first is None:
            size = onnx.Concat(onnx.Shape(found, end=1), [len(self.vocabulary) + 1], axis=0)
            dense = onnx.ScatterElements(onnx.Expand(0.0, size), found, weights, axis=1)
            return onnx.Slice(dense, [1], [len(self.vocabulary) + 1], [1])
        indices = onnx.Cast(onnx.Add(onnx.Max(onnx.Sub(found, 1), 0), self.first), to=np.float32)
        pairs = onnx.Concat(*(onnx.Unsqueeze(own, [2]) for own in (indices, weights)), axis=2)
        return onnx.Reshape(pairs, [-1, 2 * self.length])

    def draw(self, rows: int, rng: np.random.Generator) -> tuple[Array, Array]:
        known = np.append(self.vocabulary, np.full(self.length, -1))
        given = np.array([rng.choice(known, self.length, replace=False) for _ in range(rows)])
        return given, given

    @cached_property
    def _tables(self) -> tuple[Array, Array]:
        """Each hash's position from 1 on, and each position's weight. Position 0 has no weight."""
        positions = np.zeros(BUCKETS + 1, np.int32)
        positions[list(self.vocabulary)] = np.arange(1, len(self.vocabulary) + 1)
        return positions, np.array([0, *self.idf], np.float32)


def ngrams(text: str, limit: int) -> list[int]:
    """The hashes of its words, then of its pairs of words, and then of its words' pieces."""
    words = _WORD.findall(unicodedata.normalize("NFKC", text[:_MOST_CHARACTERS]).casefold())
    pairs = (_hash(f"{a} {b}") for a, b in pairwise(words))
    every = chain(map(_hash, words), pairs, *map(_pieces, dict.fromkeys(words)))
    return list(islice(dict.fromkeys(every), limit))


@lru_cache(maxsize=1 << 16)
def _pieces(word: str) -> tuple[int, ...]:
    """In other scripts, a single letter may be a word."""
    spaced, sizes = f" {word[:_MOST_IN_A_TEXT]} ", range(2 if word.isascii() else 1, 6)
    return tuple(_hash(f"\t{spaced[i : i + n]}") for n in sizes for i in range(len(spaced) - n + 1))


def _hash(ngram: str) -> int:
    return crc32(ngram.encode()) % BUCKETS


def _hashed(texts: Array, length: int, memory_mb: float) -> Array:
    hashes = spacious((len(texts), length), np.int32, memory_mb)
    hashes[...] = -1
    for row, text in zip(hashes, texts, strict=True):
        found = ngrams(text, length)
        row[: len(found)] = found
    return hashes
