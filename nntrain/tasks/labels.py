"""Comparing labels, which people spell in many ways."""

import re
import unicodedata
from collections.abc import Collection
from decimal import Context, Decimal

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.types import Array
from nntrain.core.wording import quoted

MAX_CLASSES = 10_000

# A comma before exactly three digits may be a thousands mark, so it is left alone.
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]{1,40}((\.|,(?![0-9]{3}$))[0-9]{0,40}(e[-+]?[0-9]{1,3})?)?")


def label_key(label: str) -> str:
    """Labels that differ only in case, spacing or number spelling get the same key."""
    key = " ".join(unicodedata.normalize("NFC", label).casefold().split())
    if _PLAIN_NUMBER.fullmatch(key):
        number = Decimal(key.replace(",", "."))
        return f"{number.normalize(Context(prec=100)):f}" if number else "0"
    return key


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
