"""A column of free text."""

import re
import unicodedata
from collections import Counter
from typing import TYPE_CHECKING, Literal, Self

from nntrain.data.inputs.content import ContentColumn
from nntrain.data.inputs.names import names_a_subject

if TYPE_CHECKING:
    from nntrain.data.formats.tables.table import Table

_WORDS = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{1,2}|\S*[^\W\d_]\S*")
"""Thai, Japanese and Chinese have no spaces, so two of their letters count as a word."""
_DIGITS, _LONGER_WORDS = re.compile(r"\d+"), re.compile(r"\w{3,}")
_FEWEST_TEXTS = 16
_EXAMINED_CHARACTERS = 200


class TextColumn(ContentColumn):
    """It gives n-grams, and the features of a sentence encoder."""

    kind: Literal["text"] = "text"

    def content(self, text: str, table: Table) -> str:
        return unicodedata.normalize("NFC", text)

    def identity(self, content: str) -> bytes:
        """A copy may differ in its punctuation, or by a mark such as "RT"."""
        words = _LONGER_WORDS.findall(content)
        return super().identity(" ".join(words) if len(words) >= 3 else content)

    @classmethod
    def recognised(cls, name: str, counts: Counter[str], table: Table) -> Self | None:
        """Phrases that seldom repeat, or sentences. Other phrases are the values of a category."""
        if len({_DIGITS.sub("", text) for text in counts}) < _FEWEST_TEXTS:
            return None  # Such as "Support ticket number 17", which is an id.
        words = sum(len(_WORDS.findall(text[:_EXAMINED_CHARACTERS])) for text in counts)
        singles = sum(count == 1 for count in counts.values())
        seldom_repeat = singles >= max(_FEWEST_TEXTS, len(counts) / 2, counts.total() / 10)
        if words >= 5 * len(counts) and (len(counts) >= 50 or seldom_repeat):
            return cls(name=name)
        are_phrases = words >= 2.5 * len(counts) and not names_a_subject(name)
        return cls(name=name) if are_phrases and seldom_repeat else None
