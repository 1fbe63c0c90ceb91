"""The target: whether it holds classes or numbers, and what the classes are called."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import Context, Decimal

import numpy as np

from nntrain.core.errors import InputError, SettingError
from nntrain.core.notices import notices
from nntrain.core.options import Options
from nntrain.core.types import Array
from nntrain.core.wording import counted, listed, quoted, suggest
from nntrain.data.options import Task

MAX_CLASSES = 10_000

# A comma before exactly three digits may be a thousands mark, so it is left alone.
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]{1,40}((\.|,(?![0-9]{3}$))[0-9]{0,40}(e[-+]?[0-9]{1,3})?)?")
_POSITIVE_NAMES = ("1", "true", "t", "yes", "y", "positive", "pos")


class Target(Options):
    name: str
    classes: tuple[str, ...] | None = None
    """None for regression."""
    width: int
    """How many classes or numbers."""
    positive: int | None = None
    dtype: str = "str"
    """The NumPy type in which Python gets the classes back."""

    def same_as(self, other: "Target") -> bool:
        return (self.name, self.classes, self.width) == (other.name, other.classes, other.width)

    def labels(self) -> Array:
        names = np.array(self.classes, dtype=object)
        if self.dtype == "bool":
            return np.array([label_key(name) == "true" for name in names])
        return names if self.dtype == "str" else names.astype(str).astype(self.dtype)

    def indices(self, labels: Iterable[str]) -> Array:
        """Classes are matched by name. Unknown ones get the index after the last."""
        known = {label_key(name): index for index, name in enumerate(self.classes or ())}
        return np.array([known.get(label_key(label), self.width) for label in labels], np.int64)

    def index(self, name: str, *key: str) -> int:
        if (index := int(self.indices([name])[0])) == self.width:
            hint = suggest(name, self.classes or ())
            raise SettingError(f"names {quoted(name)}, which is not a class. {hint}", key)
        return index


def label_key(label: str) -> str:
    """Labels that differ only in case, spacing or number spelling get the same key."""
    key = " ".join(unicodedata.normalize("NFC", label).casefold().split())
    if _PLAIN_NUMBER.fullmatch(key):
        number = Decimal(key.replace(",", "."))
        return f"{number.normalize(Context(prec=100)):f}" if number else "0"
    return key


def infer_task(values: Array) -> Task:
    """Numbers are classes when there are two of them, or when they look like codes."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(levels) <= 2:
        return "classification"
    if np.any(levels != np.round(levels)) or counts.mean() < 3:
        return "regression"
    consecutive = levels[-1] - levels[0] == len(levels) - 1
    if len(levels) > 20:
        even = counts.max() < 2 * counts.min() and counts.min() >= 10
        return "classification" if consecutive and even and levels[0] in (0, 1) else "regression"
    # Codes are arbitrary, so counts that rise to one peak and fall to thin tails mark a scale.
    peak = int(counts.argmax())
    one_peak = np.all(np.diff(counts[: peak + 1]) >= 0) and np.all(np.diff(counts[peak:]) <= 0)
    thin_tails = 10 * max(counts[0], counts[-1]) < counts[peak]
    return "regression" if len(levels) >= 5 and one_peak and thin_tails else "classification"


def class_target(
    name: str, place: str, counts: Mapping[str, int], positive: str | None, dtype: str = "str"
) -> Target:
    """Make classes of the labels in `counts`, each named by its commonest spelling."""
    groups: dict[str, Counter[str]] = {}
    for label, count in counts.items():
        groups.setdefault(label_key(label), Counter())[label] = count
    if len(groups) < 2:
        raise InputError(
            f"{place}: the target {quoted(name)} has only one class, {listed(counts)}, so there is "
            "nothing to learn. Add rows of another class, or choose another target."
        )
    require_few_classes(name, place, len(groups))
    numeric = all(_PLAIN_NUMBER.fullmatch(key) for key in groups)
    keys = sorted(groups, key=Decimal) if numeric else sorted(groups)
    classes = tuple(groups[key].most_common(1)[0][0] for key in keys)
    for key, spelling in zip(keys, classes, strict=True):
        if len(groups[key]) > 1:
            notices.info(f"{listed(groups[key])} are one class, {quoted(spelling)}.")
    target = Target(name=name, classes=classes, width=len(classes), dtype=dtype)
    if len(classes) > 2:
        if positive is not None:
            found = counted(len(classes), "class")
            raise SettingError(f"needs two classes, but there are {found}.", ("data", "positive"))
        return target
    if positive is not None:
        index = target.index(positive, "data", "positive")
    else:
        index = max((1, 0), key=lambda i: (keys[i] in _POSITIVE_NAMES, -groups[keys[i]].total()))
    return target.model_copy(update={"positive": index})


def require_few_classes(name: str, place: str, count: int) -> None:
    if count > MAX_CLASSES:
        raise InputError(
            f"{place}: the target {quoted(name)} has over {MAX_CLASSES:,} classes, the limit. "
            "Choose another target, or set data.task: regression."
        )
