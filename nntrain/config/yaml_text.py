"""YAML in and out. Every scalar is read as text, and its option decides what it means.

So `1e-3` is a number where a number is wanted, and `no` is a name where a name is.
"""

import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import yaml

from nntrain.core.errors import InputError, Key
from nntrain.core.options import Problem

MAX_BYTES = 1_000_000
MAX_DEPTH = 40
MAX_VALUES = 100_000

_NULLS = ("", "~", "null", "Null", "NULL")
_ODD_SPACE = re.compile(r"^[ -]*(?:[\w.]+: *)?[\u00a0\u2007\u202f]", re.MULTILINE)


@dataclass
class Parsed:
    values: Any = None
    lines: dict[Key, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def parse_yaml(text: str, label: str) -> Parsed:
    if found := _ODD_SPACE.search(text):
        line = text.count("\n", 0, found.end()) + 1
        raise InputError(
            f"{label}:{line}: has a no-break space, as text that is copied from a page often does, "
            "where YAML needs an ordinary one. Type the line's spaces again."
        )
    try:
        return _Parser(yaml.parse(text, yaml.BaseLoader), label).parse()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        opened = error.context_mark.line + 1 if error.context_mark and error.context else None
        context = f" ({error.context} from line {opened})" if opened else ""
        raise InputError(
            f"{label}:{mark.line + 1 if mark else 1}: is not valid YAML: {error.problem}{context}. "
            "Indent with spaces, close every bracket, and quote names that hold punctuation."
        ) from error
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"{label}: holds characters that YAML forbids. Save it as UTF-8."
        ) from error


def dump_yaml(values: Mapping[str, Any], comments: Mapping[str, str] | None = None) -> str:
    """Sections apart, one setting or layer to a line, with `comments` above their sections."""
    sections = []
    for name, value in values.items():
        lines = [
            "# " + "".join(filter(str.isprintable, line))
            for line in (comments or {}).get(name, "").splitlines()
        ]
        if name == "ensemble":
            lines += [f"{name}:", *(line for own in value for line in _variant_lines(own))]
        elif isinstance(value, list):
            lines += [f"{name}:", *_stack_lines(value, "  ")]
        elif isinstance(value, dict) and value and "type" not in value:
            lines += [f"{name}:", *(f"  {_inline(k)}: {_inline(v)}" for k, v in value.items())]
        else:
            lines.append(f"{name}: {_choice(value)}")
        sections.append("\n".join(lines) + "\n")
    return "\n".join(sections)


def _stack_lines(layers: list[Any], indent: str) -> Iterator[str]:
    for layer in layers:
        if "layers" not in layer:
            yield f"{indent}- {_choice(layer)}"
            continue
        for index, (key, value) in enumerate(layer.items()):
            start = f"{indent}{'  ' if index else '- '}{key}:"
            if isinstance(value, list) and value and isinstance(value[0], dict):
                yield from (start, *_stack_lines(value, indent + "    "))
            else:
                yield f"{start} {_inline(value)}"


def _variant_lines(variant: Mapping[str, Any]) -> Iterator[str]:
    weight, settings = variant.get("weight"), variant.get("settings", {})
    if weight is not None:
        yield f"  - weight: {_inline(weight)}"
    yield f"  {'-' if weight is None else ' '} settings:{'' if settings else ' {}'}"
    for key, value in settings.items():
        if key == "model":
            yield from ("      model:", *_stack_lines(value, " " * 8))
        else:
            yield f"      {_inline(key)}: {_inline(value)}"


def _choice(value: Any) -> str:
    return _inline(value["type"] if isinstance(value, dict) and list(value) == ["type"] else value)


def _inline(value: Any) -> str:
    style: dict[str, Any] = {"default_flow_style": True, "sort_keys": False, "allow_unicode": True}
    return str(yaml.safe_dump([value], width=2**30, **style)).strip()[1:-1]


class _Parser:
    def __init__(self, events: Iterator[Any], label: str) -> None:
        self.events, self.label = events, label
        self.result = Parsed()
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.count = self.deepest = 0

    def parse(self) -> Parsed:
        documents = 0
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                if (documents := documents + 1) > 1:
                    raise self._refusal(event, 'starts a second document. Remove this "---".')
                self.result.values = self._value(next(self.events), ())
        return self.result

    def _value(self, event: Any, key: Key) -> Any:
        self.result.lines.setdefault(key, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self._refusal(event, f"*{event.anchor} has no finished &anchor above it.")
            value, size, depth = self.anchors[event.anchor]
            self._count(event, size, len(key) + depth)
            return deepcopy(value)
        if event.tag not in (None, "!") and not event.tag.endswith((":str", ":int", ":float")):
            raise self._refusal(event, "has a YAML tag, which a config never needs. Remove it.")
        count, deepest, self.deepest = self.count, self.deepest, 0
        self._count(event, 1, len(key))
        if isinstance(event, yaml.ScalarEvent):
            in_list = bool(key) and isinstance(key[-1], int) and event.value != ""
            is_null = not event.style and event.value in _NULLS and not in_list
            value = None if is_null else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(self.events), yaml.SequenceEndEvent):
                value.append(self._value(item, (*key, len(value))))
        else:
            value = self._mapping(key)
        if event.anchor:
            self.anchors[event.anchor] = value, self.count - count, self.deepest - len(key)
        self.deepest = max(self.deepest, deepest)
        return value

    def _mapping(self, key: Key) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent) or event.start_mark is None:
                raise self._refusal(event, "has a list or mapping where a key should be.")
            inner = (*key, event.value)
            if event.value in mapping:
                first = self.result.lines[inner]
                self.result.problems.append((inner, f"is already set on line {first}. Keep one."))
            self.result.lines[inner] = event.start_mark.line + 1
            mapping[event.value] = self._value(next(self.events), inner)
        if isinstance(mapping.get("<<"), dict):
            return dict(mapping.pop("<<") | mapping)
        return mapping

    def _count(self, event: Any, size: int, depth: int) -> None:
        self.count += size
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise self._refusal(event, f"nests deeper than the limit of {MAX_DEPTH}. Flatten it.")
        if self.count > MAX_VALUES:
            raise self._refusal(
                event, f"passes the limit of {MAX_VALUES:,} values, aliases counted. Shorten it."
            )

    def _refusal(self, event: Any, message: str) -> InputError:
        return InputError(f"{self.label}:{event.start_mark.line + 1}: {message}")
