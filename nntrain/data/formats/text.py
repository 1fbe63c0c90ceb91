"""Text files, and the vocabularies that turn text into tokens and back."""

import json
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.files import shown
from nntrain.core.options import Options
from nntrain.core.types import Array
from nntrain.core.wording import quoted
from nntrain.data.formats.archives import inner_name, open_decoded

if TYPE_CHECKING:
    import tokenizers

UNKNOWN = -1
MOST_UNKNOWN = 0.05
"""A text is refused if more than this share of it has no tokens."""
_NOT_LETTERS = re.compile(r"\W+")
_BLOCK_CHARACTERS = 1 << 18
_MOST_TOKENS = 1 << 20
_MOST_CHARACTERS_IN_A_TOKEN = 100


def is_text_file(path: Path) -> bool:
    return path.is_file() and inner_name(path).endswith((".txt", ".text", ".md"))


def text_blocks(path: Path, encoding: str) -> Iterator[str]:
    """The text, in blocks that end where a line does.

    Every line ending becomes a newline, and a letter is joined with its accents.
    """
    if not path.is_file():
        raise InputError(f"{shown(path)}: is not a text file. Name one.")
    try:
        with open_decoded(path, encoding) as file:
            while block := file.read(_BLOCK_CHARACTERS) + file.readline(_BLOCK_CHARACTERS):
                if "\0" in block:
                    raise InputError(
                        f"{shown(path)}: holds NUL characters. If it is UTF-16, set data.encoding: "
                        "utf-16, and otherwise remove them."
                    )
                yield unicodedata.normalize("NFC", block)
    except UnicodeError as error:
        raise InputError(
            f"{shown(path)}: is not {encoding} text. Save it as UTF-8, or set data.encoding, such "
            "as to cp1252 or utf-16."
        ) from error


class Characters(Options):
    """Each character of the training text is a token."""

    kind: Literal["characters"] = "characters"
    alphabet: str

    @staticmethod
    def of(blocks: Iterable[str]) -> Characters:
        seen = np.zeros(sys.maxunicode + 1, bool)
        for block in blocks:
            seen[_code_points(block)] = True
        return Characters(alphabet="".join(map(chr, np.flatnonzero(seen))))

    @property
    def size(self) -> int:
        return len(self.alphabet)

    def encode(self, text: str) -> Array:
        """A character that is not in the alphabet gives UNKNOWN."""
        return np.asarray(self._tokens.take(_code_points(text), mode="clip"))

    def decode(self, tokens: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        return (self.alphabet[token] for token in tokens)

    @property
    def _tokens(self) -> Array:
        points = _code_points(self.alphabet)
        tokens = np.full(points.max(initial=0) + 2, UNKNOWN, np.int32)
        tokens[points] = np.arange(self.size)
        return tokens


class Tokenizer(Options):
    """The tokens of a tokenizer.json, which is kept whole so that a model needs no other file."""

    kind: Literal["tokenizer"] = "tokenizer"
    definition: str

    @staticmethod
    def of(path: Path) -> Tokenizer:
        try:
            tokenizer = Tokenizer(definition=path.read_text("utf-8-sig"))
            size = tokenizer.size
        except Exception as error:  # The library raises nothing narrower.
            cause = getattr(error, "strerror", None) or error
            raise InputError(
                f"{shown(path)}: is no tokenizer.json ({cause}). Check data.tokenizer."
            ) from error
        if size > _MOST_TOKENS:
            raise InputError(f"{shown(path)}: has over {_MOST_TOKENS:,} tokens. Use a smaller one.")
        return tokenizer

    @cached_property
    def size(self) -> int:
        return max(self._compiled.get_vocab().values()) + 1

    def encode(self, text: str) -> Array:
        try:
            encoded = self._compiled.encode(
                text, add_special_tokens=False, padding=None, truncation=None
            )
        except Exception as error:
            raise InputError(f"The tokenizer cannot encode the text: {error}") from error
        # What it has no tokens for is dropped, or becomes one token that is easy to predict.
        letters, kept = (
            len(_NOT_LETTERS.sub("", own)) for own in (text, self._spelled(encoded.ids))
        )
        if kept < (1 - MOST_UNKNOWN) * letters:
            raise InputError(
                f"The tokenizer has no tokens for {1 - kept / letters:.0%} of the letters in "
                f"{quoted(text, 30)}. Use one that was made for such text."
            )
        return np.array(encoded.ids, np.int32)

    def encode_each(self, texts: Iterable[str], limit: int) -> list[list[int]]:
        """Up to `limit` tokens for each text, with the marks that an encoder expects around it."""
        import tokenizers

        encoded = self._compiled.encode_batch(
            [text[: _MOST_CHARACTERS_IN_A_TOKEN * limit] for text in texts],
            encode_special_tokens=True,  # "[SEP]" in a text is only text.
            padding=None,
            truncation=tokenizers.Truncation(limit),
        )
        return [one.ids for one in encoded]

    def decode(self, tokens: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        """A token may hold only part of a character, and its spacing may depend on those before."""
        stream = self._compiled.decode_stream(list(after))
        return (stream.step(token) or "" for token in tokens)

    def _spelled(self, tokens: list[int]) -> str:
        """Other special tokens stand in the text itself, as between documents, and are kept."""
        unknown = self._unknown_token
        return self._compiled.decode([t for t in tokens if t != unknown], skip_special_tokens=False)

    @cached_property
    def _unknown_token(self) -> int | None:
        model = json.loads(self.definition)["model"]
        name = model.get("unk_token")
        return self._compiled.token_to_id(name) if name else model.get("unk_id")

    @cached_property
    def _compiled(self) -> tokenizers.CompiledTokenizer:
        import tokenizers  # Few runs need it.

        return tokenizers.Tokenizer.from_str(self.definition).compile()


def _code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
