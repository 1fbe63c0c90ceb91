"""Comparing labels, which people spell in many ways."""

import re
import unicodedata
from collections.abc import Callable, Collection
from decimal import Context, Decimal
from typing import Literal, NamedTuple

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.types import Array
from nntrain.core.wording import quoted

MAX_CLASSES = 10_000
FLAGS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "on", "ja", "j", "wahr", "oui", "vrai"), "1"),
    **dict.fromkeys(("si", "sí", "sì", "sim", "verdadero"), "1"),
    **dict.fromkeys(("0", "false", "f", "no", "n", "off", "nein", "falsch", "non", "faux"), "0"),
    **dict.fromkeys(("não", "nee", "falso"), "0"),
}
_ALPHABET = 8
"""With this many single letters in both cases, the case is part of the class."""

Matching = Literal["exact", "spelling", "flags"]


class LabelSettings(NamedTuple):
    """What a config says about the target's labels."""

    positive: str | None = None
    exact: bool | None = None
    legacy: bool = False
    chosen: bool = False
    """Whether the config asks for this task, which was otherwise inferred."""


# A comma before exactly three digits may be a thousands mark, so it is left alone.
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]{1,40}((\.|,(?![0-9]{3}$))[0-9]{0,40}(e[-+]?[0-9]{1,3})?)?")


def label_key(label: str) -> str:
    """Labels that differ only in case, spacing or number spelling get the same key."""
    key = " ".join(unicodedata.normalize("NFC", label).casefold().split())
    if _PLAIN_NUMBER.fullmatch(key):
        number = Decimal(key.replace(",", "."))
        return f"{number.normalize(Context(prec=100)):f}" if number else "0"
    return key


def flag_key(label: str) -> str:
    """As `label_key`, with "1" for every spelling of yes and "0" for every spelling of no."""
    key = label_key(label)
    return FLAGS.get(key, key)


def are_flags(keys: Collection[str]) -> bool:
    """Whether these label keys are yes and no, with at most a few words such as "unknown"."""
    others = [key for key in keys if key not in FLAGS]
    if len(others) > 3 or any(len(key) == 1 or _PLAIN_NUMBER.fullmatch(key) for key in others):
        return False
    words = {key for key in keys if key in FLAGS}
    if {FLAGS[word] for word in words} != {"0", "1"}:
        return False
    # Among letters alone, one without its opposite may stand for something else.
    opposites = {"t": {"f"}, "f": {"t"}, "y": {"n"}, "n": {"y", "j"}, "j": {"n"}}
    lone = [word for word in words if word in opposites and not opposites[word] & words]
    return not lone or max(map(len, words)) > 1


def choose_matching(labels: Collection[str], settings: LabelSettings) -> Matching:
    if settings.exact or settings.legacy:
        return "exact" if settings.exact else "spelling"
    both_cases = [label for label in labels if label.isupper() and label.lower() in labels]
    if settings.exact is None and sum(len(label) == 1 for label in both_cases) >= _ALPHABET:
        return "exact"
    return "flags" if are_flags({label_key(label) for label in labels}) else "spelling"


KEYS: dict[Matching, Callable[[str], str]] = {
    "exact": str,
    "spelling": label_key,
    "flags": flag_key,
}
"""For each way of matching labels, what two labels must agree on to be one class."""


def sorted_keys(keys: Collection[str]) -> list[str]:
    """Sort label keys by value if all of them are numbers, and otherwise as text."""
    if all(_PLAIN_NUMBER.fullmatch(key) for key in keys):
        return sorted(keys, key=Decimal)
    return sorted(keys)


def from_one_hot(y: Array) -> Array:
    """Turn one-hot rows into class indices, and leave any other array as it is."""
    one_hot = y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all()
    return y.argmax(axis=1) if one_hot else y


def require_few_classes(name: str, place: str, count: int) -> None:
    if count > MAX_CLASSES:
        raise InputError(
            f"{place}: the target {quoted(name)} has over {MAX_CLASSES:,} classes, the limit. "
            "Choose another target, or set data.task: regression."
        )
