"""What a column's name suggests, where its cells alone could mean several things."""

import functools
import re

_IDS = {"id", "key", "index", "idx", "uuid", "guid", "no", "nr", "number", "rowid", "rownames"}
_SUBJECTS = {
    *("subject", "subj", "patient", "participant", "person", "individual", "speaker", "student"),
    *("user", "customer", "client", "account", "household", "session", "device", "animal", "pid"),
}
_DATES = {"date", "datetime", "timestamp", "dob", "birthdate", "birthday", "datum", "fecha"}
_TIMES = {"time", "ts", "t", "dt", "year", "yr", "month", "week", "day", "epoch", "period"}
_EVENTS = {"day", "created", "updated", "modified", "born"}
_BIRTHS = {"birth", "born", "dob", "birthdate", "birthday", "geburtsdatum"}
_CLASSES = {
    "class",
    "label",
    "category",
    "type",
    "kind",
    "code",
    "cluster",
    "group",
    "digit",
    "species",
    "fault",
    "status",
    "state",
}
_COUNTS = {"count", "counts", "cnt", "num", "n", "quantity", "qty", "total", "times"}
_RATINGS = {"rating", "ratings", "stars", "score"}
_DURATIONS = {"duration", "elapsed", "length", "runtime", "pace", "lap"}


def names_an_id(name: str) -> bool:
    return _words(name)[-1] in _IDS


def names_a_subject(name: str) -> bool:
    """Such as "patient", "userId" or "Sample Number", but not "number" alone."""
    words = _words(name)
    stem = words[-1].removesuffix("id").removesuffix("name")
    if words[-1] in ("id", "uuid", "guid") or (stem in _SUBJECTS and "per" not in words):
        return True
    return len(words) > 1 and words[-2] in _SUBJECTS and words[-1] in (*_IDS, "name", "code")


def fewest_subjects(name: str, classes: int) -> int:
    """With fewer different values, a column of this name is not taken for the id of subjects."""
    return max(5 if names_a_subject(name) else 30, 2 * classes)


def names_a_date(name: str) -> bool:
    """Such as "order_date", "DateKey", "day" or "created_at"."""
    words = _words(name)
    dated = any(word in _DATES or word.endswith(("date", "datum")) for word in words)
    if dated and not {"update", "candidate", "mandate", "to", "since", "at"} & set(words):
        return True
    is_event = words[-1] in ("at", "on") and len(words) > 1 and words[-2].endswith(("ed", "born"))
    return is_event or words[1:][-1:] == ("dt",) or (len(words) == 1 and words[0] in _EVENTS)


def names_a_time(name: str) -> bool:
    """A date, or another measure of when something happened, such as "year"."""
    words = _words(name)
    timed = words[-1] in _TIMES or (len(words) == 2 and words[0] in _TIMES and names_an_id(name))
    return names_a_date(name) or (timed and not {"per", "last", "next"} & set(words))


def names_a_birth(name: str) -> bool:
    return bool(_BIRTHS & set(_words(name)))


def names_a_duration(name: str) -> bool:
    return bool(_DURATIONS & set(_words(name)))


def names_a_class(name: str) -> bool:
    return _words(name)[-1] in (*_CLASSES, "id")


def names_an_amount(name: str) -> bool:
    """A count or a rating."""
    words = _words(name)
    return bool((_COUNTS | _RATINGS) & set(words)) or words[:2] in (("number", "of"), ("no", "of"))


@functools.lru_cache(maxsize=16)
def _words(name: str) -> tuple[str, ...]:
    """The words of a name in snake_case, camelCase or plain writing, in lower case."""
    found = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)
    return tuple(word.lower() for word in found) or ("",)
