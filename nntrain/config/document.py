"""A config before validation: its values, and where each one came from."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from nntrain.config.plugins import Plugins
from nntrain.config.sections import Config
from nntrain.config.yaml_text import MAX_BYTES, parse_yaml
from nntrain.core.errors import InputError, Key, SettingError, spell_key
from nntrain.core.files import shown
from nntrain.core.options import Choice, Problem, fold_name, one_or_many, problems_in
from nntrain.core.wording import quoted, spell_bytes
from nntrain.data.formats.images.folders import with_layout
from nntrain.data.options import IN_MEMORY, Reading, Source

Setting = tuple[str, Any]
"""A dotted key and its value, as `--set` gives them."""

_SOURCES = ("train", "validation", "test")
_CHOICES = ("loss", "optimizer", "schedule")
_SPLIT_NAMES = ("train", "training", "train_set", "data", "dataset")
"""Such a file's folder says more of what it is."""
_PROBLEMS_SHOWN = 30
_ALSO_IGNORE = "data.ignore+"


@dataclass(frozen=True)
class Document:
    values: Mapping[str, Any]
    name: str = "run"
    label: str = ""
    """The file, if there is one."""
    lines: Mapping[Key, int] = field(default_factory=dict)
    problems: tuple[Problem, ...] = ()
    settings: tuple[Setting, ...] = ()

    @staticmethod
    def of(
        given: Any, settings: Iterable[Setting] = (), target: Any = None, ignore: Any = None
    ) -> Document:
        """From a YAML file, a config as a dict, or data to train on without a config."""
        named = (("data.target", target or None), (_ALSO_IGNORE, ignore or None))
        settings = (*settings, *(setting for setting in named if setting[1] is not None))
        if isinstance(given, Mapping) and set(given) != {"x", "y"}:
            return Document(given, settings=settings)
        if not isinstance(given, str | os.PathLike):
            return Document({"data": {"train": given}}, settings=settings)
        path = Path(given)
        if not path.exists():
            raise InputError(f"{shown(path)}: there is no such file or folder. Check the path.")
        if path.suffix.lower() in (".yaml", ".yml"):
            return replace(Document.read(path), settings=settings)
        path_parts = reversed(path.resolve().parts)
        names = [part.lstrip(".").partition(".")[0] for part in path_parts]
        name = names[1] if names[0].lower() in _SPLIT_NAMES and names[1].strip("/\\:") else names[0]
        return Document({"data": {"train": path}}, name, settings=settings)

    @staticmethod
    def read(path: Path) -> Document:
        label = shown(path)
        try:
            if path.stat().st_size > MAX_BYTES:
                raise InputError(
                    f"{label}: is past the {spell_bytes(MAX_BYTES)} limit of a config."
                )
            parsed = parse_yaml(path.read_text("utf-8-sig"), label)
        except UnicodeError as error:
            raise InputError(f"{label}: is not UTF-8 text. Save it as UTF-8.") from error
        except OSError as error:
            raise InputError(f"{label}: cannot be read ({error.strerror}). Check it.") from error
        if not isinstance(values := parsed.values, dict):
            raise InputError(f'{label}:1: needs sections, such as "data:" and "model:". Add them.')
        if isinstance(data := values.get("data"), dict):
            paths = *_SOURCES, "tokenizer"
            data.update({key: _rooted(data[key], path.parent) for key in paths if key in data})
            if isinstance(encoders := data.get("encoders"), dict):
                encoders.update({key: _beside(own, path.parent) for key, own in encoders.items()})
        if isinstance(model := values.get("model"), list) and model and isinstance(model[0], dict):
            model[0] = _beside(model[0], path.parent)
        if isinstance(training := values.get("training"), dict) and "init_from" in training:
            training["init_from"] = _rooted(training["init_from"], path.parent)
        return Document(values, path.stem, label, parsed.lines, tuple(parsed.problems))

    def data_paths(self) -> list[Path]:
        """The files and folders of data that it names, whether or not it is valid."""
        data = self.values.get("data")
        sources = [data.get(key) for key in _SOURCES] if isinstance(data, Mapping) else []
        return [path for source in sources for path in Source.of(source).paths]

    def needs_recipe(self) -> bool:
        return self.values.get("model") is None and "model" not in dict(self.settings)

    def completed(self, recipe: Mapping[str, Any] | None) -> Document:
        """Merge the three sources: `--set` overrides the file, which overrides `recipe`."""
        types = {
            key.removesuffix(".type"): kind for key, kind in self.settings if key.endswith(".type")
        }
        kept = {
            name: section
            for name, section in (recipe or {}).items()
            if name not in _CHOICES or types.get(name, section["type"]) == section["type"]
        }
        values: Any = _merged(kept, self.values)
        problems = list(self.problems)
        for dotted, value in self.settings:
            if recipe is None and self.needs_recipe() and dotted.startswith(("model.", *_CHOICES)):
                continue
            if dotted == _ALSO_IGNORE:  # It adds to the config's list, which may hold a leak.
                already = _as_mapping(values.get("data")).get("ignore") or []
                dotted, value = "data.ignore", [*one_or_many(already), *one_or_many(value)]
            try:
                values = _with(values, key_of(dotted), value)
            except SettingError as error:
                problems.append((error.key, error.message))
        return replace(self, values=values, problems=tuple(problems), settings=())

    def variant(self, settings: Mapping[str, Any]) -> Document:
        """This document without its ensemble, and with `settings`. It must be `completed`."""
        values = {name: own for name, own in self.values.items() if name != "ensemble"}
        return Document(values, self.name, settings=tuple(settings.items()))

    def fixed_keys(self) -> list[str]:
        """What no variant may change: all that `--set` gives and, beside a recipe, the file too."""
        keys = [dotted for dotted, _ in self.settings]
        for name, section in self.values.items() if self.needs_recipe() else ():
            if isinstance(section, Mapping):
                keys += [f"{name}.{key}" for key in section]
            elif section is not None:
                keys.append(name)
        return [key.removesuffix(".type") for key in keys]  # Another type has other options.

    def validate(
        self,
        plugins: Plugins = (),
        recipe: Mapping[str, Any] | None = None,
        data_exists: bool = True,
    ) -> Config:
        """`recipe` fills in what the config leaves out. Until then, settings on it are skipped."""
        completed = self.completed(recipe)
        values, problems = completed.values, list(completed.problems)
        if data_exists and isinstance(data := values.get("data"), Mapping):
            problems += _absent_files(data)
        if isinstance(data := values.get("data"), Mapping):
            for root in Source.of(data.get("train")).paths[:1]:
                values = {**values, "data": with_layout(data, root)}
        try:
            config = Config.model_validate(values, context=plugins)
        except ValidationError as error:
            problems += problems_in(error)
        if problems:
            raise self.refusal(problems)
        return config

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Adds the file and line to errors that are a setting's fault."""
        try:
            yield
        except SettingError as error:
            raise self.refusal([(error.key, error.message)]) from error

    def refusal(self, problems: list[Problem]) -> InputError:
        located = sorted((*self._place(key), spell_key(key), text) for key, text in problems)
        spelled = (f"{place}{key} {text}".strip() for _, place, key, text in located)
        lines = list(dict.fromkeys(spelled))
        if len(lines) > _PROBLEMS_SHOWN:
            lines[_PROBLEMS_SHOWN:] = [f"and {len(lines) - _PROBLEMS_SHOWN} more"]
        return InputError("\n".join(lines))

    def _place(self, key: Key) -> tuple[int, str]:
        for dotted, _ in self.settings:
            own = key_of(dotted.removesuffix("+"))
            if _overlap(own, key) and (len(own) <= len(key) or key not in self.lines):
                return 0, "--set " if self.label else ""
        if not self.label:
            return 0, ""
        line = next(self.lines[key[:n]] for n in range(len(key), -1, -1) if key[:n] in self.lines)
        return line, f"{self.label}:{line}: "


def parse_setting(text: str) -> Setting:
    dotted, equals, value = text.partition("=")
    if not equals or not dotted.strip():
        raise InputError(f"--set {quoted(text)}: needs KEY=VALUE, such as optimizer.lr=3e-4.")
    structured = value.lstrip().startswith(("[", "{", '"', "'")) or value in ("null", "~", "")
    return dotted.strip(), parse_yaml(value, f"--set {dotted}").values if structured else value


def reading_settings(texts: Iterable[str]) -> dict[str, Any]:
    """The `--set` values that say how to read a table for a model that is already trained."""
    given = {key.removeprefix("data."): value for key, value in map(parse_setting, texts)}
    for key in given:
        if key.partition(".")[0] in Config.model_fields:
            raise InputError(f"--set {key}: a trained model's settings are fixed. Train again.")
    try:
        return Reading.model_validate(given).model_dump(exclude_unset=True)
    except ValidationError as error:
        problems = (f"--set data.{spell_key(key)} {text}" for key, text in problems_in(error))
        raise InputError("\n".join(problems)) from None


def key_of(dotted: str) -> Key:
    steps = dotted.replace("[", ".").replace("]", "").split(".")
    if (
        steps[:2] in (["data", "columns"], ["data", "encoders"]) or "class_weights" in steps
    ):  # Names, which may hold dots.
        return tuple(dotted.split(".", 2))
    return tuple(int(step) if step.removeprefix("-").isdecimal() else step for step in steps)


def without_keys(settings: Mapping[str, Any], given: Iterable[str]) -> dict[str, Any]:
    """Those of `settings` that would override none of the `given` keys."""
    keys = [key_of(dotted) for dotted in given]
    return {
        dotted: value
        for dotted, value in settings.items()
        if not any(_overlap(key_of(dotted), key) for key in keys)
    }


def _overlap(one: Key, other: Key) -> bool:
    """Whether two keys are the same, or one lies within the other."""
    return one[: len(other)] == other[: len(one)]


def _with(values: Any, key: Key, value: Any) -> Any:
    """A copy of `values` in which `key` holds `value`."""
    if not key:
        return value
    step, rest = key[0], key[1:]
    try:
        if isinstance(values, list | tuple):
            if not isinstance(step, int) or not -len(values) <= step < len(values):
                raise SettingError(
                    f"is not in the list. Give an index from 0 to {len(values) - 1}."
                )
            items = list(values)
            items[step] = _with(items[step], rest, value)
            return items
        mapping = _as_mapping(values)
        return {**mapping, str(step): _with(mapping.get(str(step)), rest, value)}
    except SettingError as error:
        raise error.under(step) from None


def _as_mapping(values: Any) -> Mapping[str, Any]:
    if isinstance(values, Choice):
        return values.spec()
    return values if isinstance(values, Mapping) else {} if values is None else {"type": values}


def _merged(recipe: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(recipe)
    for name, value in given.items():
        default = recipe.get(name)
        if isinstance(default, Mapping) and isinstance(value, Mapping) and name not in _CHOICES:
            merged[name] = {**default, **value} | {
                key: {**default[key], **value[key]}
                for key in value
                if isinstance(default.get(key), Mapping) and isinstance(value[key], Mapping)
            }
        elif isinstance(default, Mapping) and name in _CHOICES:
            own = _as_mapping(value)
            kind = default.get("type", "")
            same = fold_name(str(own.get("type", kind))) == fold_name(kind)
            merged[name] = {**default, **own} if same else value
        elif value is not None or name not in (*recipe, "training", "search", *_CHOICES):
            merged[name] = value
    return merged


def _rooted(given: Any, folder: Path) -> Any:
    if isinstance(given, dict):
        return {key: _rooted(value, folder) for key, value in given.items()}
    if not isinstance(given, str) or given == IN_MEMORY or _is_share(given):
        return given
    return folder / os.path.expanduser(given)  # noqa: PTH111


def _beside(encoder: Any, folder: Path) -> Any:
    """A pretrained network's name is a path if there is such a folder beside the config."""
    if isinstance(encoder, dict) and "name" in encoder:
        if fold_name(str(encoder.get("type", "pretrained"))) == "pretrained":
            return {**encoder, "name": _beside(encoder["name"], folder)}
    elif isinstance(encoder, str) and os.path.isdir(path := _rooted(encoder, folder)):  # noqa: PTH112
        return str(Path(path).absolute())
    return encoder


def _is_share(given: Any) -> bool:
    with suppress(TypeError, ValueError):
        return isinstance(given, str | int | float) and float(given) is not None
    return False


def _absent_files(data: Mapping[str, Any]) -> Iterator[Problem]:
    for name in _SOURCES:
        if not _is_share(data.get(name)):
            for path in Source.of(data.get(name)).paths:
                if not os.path.exists(path):  # noqa: PTH110
                    yield (
                        ("data", name),
                        f"names {shown(path)}, which does not exist. Check the path.",
                    )
