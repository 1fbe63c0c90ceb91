"""A column whose cells are lists, such as "gym;lift;pool"."""

import re
from collections import Counter
from typing import TYPE_CHECKING, Literal, Self

from nntrain.data.inputs.content import ContentColumn
from nntrain.data.options import Reading
from nntrain.tasks.labels import label_key

if TYPE_CHECKING:
    from nntrain.data.formats.tables.table import Cells, Table

_SEPARATORS = ";|、,"
_QUOTED_ITEM = re.compile(r"""\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^,]+))""")
_FEWEST_LISTS = 17
"""With fewer different cells, each can as well be a value of a category."""


class TagsColumn(ContentColumn):
    """Each tag is an input of 0 or 1. Their order, case and repeats do not matter."""

    kind: Literal["tags"] = "tags"
    separator: str = ";"

    def fitted(self, cells: Cells, reading: Reading) -> Self:
        from nntrain.data.formats.tables.cells import sampled_texts

        return self.model_copy(update={"separator": _separator(sampled_texts(cells, reading))})

    @classmethod
    def recognised(cls, name: str, counts: Counter[str], table: Table) -> Self | None:
        """Short items that recur, in lists of different lengths or in many combinations."""
        column = cls(name=name, separator=_separator(counts))
        are_lists = column.separator != " " or all(
            text.startswith("['") or text == "[]" for text in counts
        )
        if len(counts) < _FEWEST_LISTS or not are_lists:
            return None
        lists = [column.tags(text) for text in counts]
        tags = Counter(tag for own in lists for tag in own)
        several = sum(len(own) > 1 for own in lists) >= len(lists) / 3
        recurring = sum(count for count in tags.values() if count > 1) >= 0.7 * tags.total()
        words = sum(len(tag.split()) * count for tag, count in tags.items())
        return column if several and recurring and words <= 3 * tags.total() else None

    def tags(self, text: str) -> list[str]:
        """A cell may also be a list as JSON, Python, NumPy or SQL writes it."""
        if text[0] + text[-1] in ("[]", "{}"):
            items = ["".join(groups) for groups in _QUOTED_ITEM.findall(text[1:-1])]
            items = [_unescaped(item) for item in items]
        else:
            # A later file may use another separator.
            others = (mark for mark in (self.separator, *";|") if mark in text)
            items = text.split(next(others, self.separator))
        return sorted({label_key(" ".join(item.split())) for item in items} - {""})

    def content(self, text: str, table: Table) -> str:
        return "\n".join(self.tags(text))

    def spell_content(self, content: str) -> str:
        return super().spell_content(content.replace("\n", "; "))


def _unescaped(item: str) -> str:
    """Undo the escapes with which JSON writes what is not ASCII."""
    halves = re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), item)
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _separator(texts: Counter[str]) -> str:
    """Tags may hold commas, so another mark wins if it is at all common."""
    found = {mark: sum(mark in text for text in texts) for mark in _SEPARATORS}
    most = max(found.values())
    return next((mark for mark in _SEPARATORS if found[mark] > most / 4), " ")
