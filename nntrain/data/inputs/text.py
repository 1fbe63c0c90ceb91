"""A column of free text."""

import re
from collections import Counter
from typing import TYPE_CHECKING, Literal, Self

from nntrain.data.inputs.content import ContentColumn
from nntrain.data.inputs.names import names_a_subject

if TYPE_CHECKING:
    from nntrain.data.formats.tables.table import Table

_WORDS = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{1,2}|\S*[^\W\d_]\S*")
"""Thai, Japanese and Chinese have no spaces, so two of their letters count as a word."""
_FEWEST_TEXTS = 16
_EXAMINED_CHARACTERS = 200


class TextColumn(ContentColumn):
    """It gives n-grams, and the features of a sentence encoder."""

    kind: Literal["text"] = "text"

    @classmethod
    def recognised(cls, name: str, counts: Counter[str], table: Table) -> Self | None:
        """Phrases that seldom repeat, or sentences. Other phrases are the values of a category."""
        if len(counts) < _FEWEST_TEXTS:
            return None
        words = sum(len(_WORDS.findall(text[:_EXAMINED_CHARACTERS])) for text in counts)
        singles = sum(count == 1 for count in counts.values())
        seldom_repeat = singles >= max(_FEWEST_TEXTS, len(counts) / 2, counts.total() / 10)
        if words >= 5 * len(counts) and (len(counts) >= 50 or seldom_repeat):
            return cls(name=name)
        are_phrases = words >= 2.5 * len(counts) and not names_a_subject(name)
        return cls(name=name) if are_phrases and seldom_repeat else None
