"""Cells that hold a list, such as "gym;lift;pool": tags in an input, or labels in a target."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Literal

from nntrain.tasks.labels import label_key

NO_SEPARATOR = " "
_SEPARATORS = ";|、,"
_QUOTED_ITEM = re.compile(r"""\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^,]+))""")


def separator_of(texts: Collection[str]) -> str:
    """Items may hold commas, so another mark wins if it is at all common."""
    found = {mark: sum(mark in text for text in texts) for mark in _SEPARATORS}
    most = max(found.values())
    return next((mark for mark in _SEPARATORS if found[mark] > most / 4), NO_SEPARATOR)


def is_bracketed(text: str) -> bool:
    """Whether it is a list as JSON, Python, NumPy or SQL writes one."""
    is_tuple = text == "()" or (text.startswith(("('", '("')) and text.endswith(")"))
    return text[:1] + text[-1:] in ("[]", "{}") or is_tuple or text == "set()"


def items_in(text: str, separator: str) -> list[str]:
    if text == "set()":
        return []
    if is_bracketed(text):
        items = [_unescaped("".join(groups)) for groups in _QUOTED_ITEM.findall(text[1:-1])]
    else:
        others = (mark for mark in (separator, *";|") if mark in text)  # As in a later file.
        items = text.split(next(others, separator))
    return [" ".join(item.split()) for item in items if item.strip()]


def are_label_lists(texts: Collection[str]) -> Literal["yes", "maybe", "no"]:
    """In lists, an item also turns up alone or at another place. In names such as "Portland, OR",
    each part keeps to its own place.
    """
    separator = separator_of(texts)
    if all(map(is_bracketed, texts)) and texts:
        return "yes" if len({len(items_in(text, ",")) for text in texts}) > 1 else "no"
    if separator == NO_SEPARATOR:
        return "no"
    lists = [[label_key(item) for item in items_in(text, separator)] for text in texts]
    places: dict[str, set[int | None]] = defaultdict(set)
    for own in lists:
        for place, item in enumerate(own):
            places[item].add(place if len(own) > 1 else None)
    listed = Counter(item for own in lists if len(own) > 1 for item in own)
    if sum(count for item, count in listed.items() if len(places[item]) > 1) > listed.total() / 2:
        return "yes"
    return "maybe" if max(listed.values(), default=0) > 1 else "no"


def _unescaped(item: str) -> str:
    """Undo the escapes with which JSON writes what is not ASCII."""
    halves = re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), item)
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
