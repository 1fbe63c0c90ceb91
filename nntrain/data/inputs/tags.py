"""A column whose cells are lists, such as "gym;lift;pool"."""

from collections import Counter
from typing import TYPE_CHECKING, Literal, Self

from nntrain.data.inputs.content import ContentColumn
from nntrain.data.options import Reading
from nntrain.tasks.labels import label_key
from nntrain.tasks.lists import NO_SEPARATOR, items_in, separator_of

if TYPE_CHECKING:
    from nntrain.data.formats.tables.table import Cells, Table

_FEWEST_LISTS = 17
"""With fewer different cells, each can as well be a value of a category."""


class TagsColumn(ContentColumn):
    """Each tag is an input of 0 or 1. Their order, case and repeats do not matter."""

    kind: Literal["tags"] = "tags"
    separator: str = ";"

    def fitted(self, cells: Cells, reading: Reading) -> Self:
        from nntrain.data.formats.tables.cells import sampled_texts

        return self.model_copy(update={"separator": separator_of(sampled_texts(cells, reading))})

    @classmethod
    def recognised(cls, name: str, counts: Counter[str], table: Table) -> Self | None:
        """Short items that recur, in lists of different lengths or in many combinations."""
        column = cls(name=name, separator=separator_of(counts))
        are_lists = column.separator != NO_SEPARATOR or all(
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
        return sorted({label_key(item) for item in items_in(text, self.separator)})

    def content(self, text: str, table: Table) -> str:
        return "\n".join(self.tags(text))

    def spell_content(self, content: str) -> str:
        return super().spell_content(content.replace("\n", "; "))
