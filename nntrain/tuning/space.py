"""What a search varies."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from pydantic import ValidationError, model_validator

from nntrain.config import Config, Document
from nntrain.config.document import key_of, without_keys
from nntrain.config.plugins import Plugins
from nntrain.core.errors import InputError, Key
from nntrain.core.options import Options, Problem, option, problems_in


class Range(Options):
    low: float = option(..., "The least value.")
    high: float = option(..., "The greatest value.")
    log: bool = option(False, "Draw evenly on a log scale.")
    whole: bool | None = option(None, "Whole numbers only. By default, if the option needs them.")

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("needs low below high and, with log, above 0.")
        return self

    def draw(self, trial: Any, key: str) -> Any:
        if self.whole:
            return trial.suggest_int(key, math.ceil(self.low), math.floor(self.high), log=self.log)
        return trial.suggest_float(key, self.low, self.high, log=self.log)

    def sample(self, rng: np.random.Generator) -> Any:
        ends = np.log([self.low, self.high]) if self.log else (self.low, self.high)
        value = float(np.exp(rng.uniform(*ends)) if self.log else rng.uniform(*ends))
        if self.whole:
            return min(max(round(value), math.ceil(self.low)), math.floor(self.high))
        return float(f"{value:.3g}")

    def parameter(self, value: Any) -> Any:
        """`value` as Optuna records it, or None if it is out of reach."""
        return value if isinstance(value, int | float) and self.low <= value <= self.high else None


@dataclass(frozen=True)
class Choices:
    values: list[Any]

    def draw(self, trial: Any, key: str) -> Any:
        return self.values[trial.suggest_categorical(key, range(len(self.values)))]

    def sample(self, rng: np.random.Generator) -> Any:
        return self.values[rng.integers(len(self.values))]

    def parameter(self, value: Any) -> Any:
        spellings = (str(value), json.dumps(value))
        return next((i for i, own in enumerate(self.values) if str(own) in spellings), None)


Space = dict[str, Range | Choices]


def space_of(document: Document, config: Config, plugins: Plugins) -> Space:
    """`document` has its recipe filled in. A key that no value suits is refused here."""

    def refusal(key: str, value: Any) -> str | None:
        try:
            Document(document.values, settings=((key, value),)).validate(plugins)
        except InputError as error:
            return str(error).partition("\n")[0]
        return None

    space: Space = {}
    problems: list[Problem] = []
    for key, given in (config.search or dict(_default_space(config))).items():
        place: Key = ("search", key)
        if isinstance(given, list) and given:
            space[key], probes = Choices(given), given
        elif isinstance(given, Mapping):
            try:
                own = Range.model_validate(given)
            except ValidationError as error:
                problems += [((*place, *inner), text) for inner, text in problems_in(error)]
                continue
            if own.whole is None:
                middle = math.floor((own.low + own.high) / 2)
                whole = refusal(key, middle + 0.5) is not None and refusal(key, middle) is None
                own = own.model_copy(
                    update={"whole": whole and own.high - own.low >= 1 and own.high > 1}
                )
            space[key], probes = own, [own.low, own.high]
        else:
            problems.append((place, "needs a list of choices, or {low: ..., high: ...}."))
            continue
        if all(refusals := [refusal(key, value) for value in probes]):
            problems.append((place, f"cannot be searched: {refusals[0]}"))
    if problems:
        raise replace(document, settings=()).refusal(problems)
    return space


def drawn_around(
    document: Document, plugins: Plugins, fixed: Iterable[str], rng: np.random.Generator
) -> dict[str, Any]:
    """Random settings from the config's `search`, or else near its own, but for `fixed` keys."""
    config = document.validate(plugins, data_exists=False)
    space = space_of(document, config, plugins)
    drawn = {key: kind.sample(rng) for key, kind in space.items()}
    return drawn if config.search else without_keys(drawn, fixed)


def value_at(config: Config, dotted: str) -> Any:
    value: Any = config.model_dump(mode="json")
    try:
        for step in key_of(dotted):
            value = value[step]
    except LookupError, TypeError:
        return None
    return value["type"] if isinstance(value, dict) and "type" in value else value


def _default_space(config: Config) -> Iterator[tuple[str, Any]]:
    """Around the config's own values. The stack keeps its layers, and changes only their sizes."""

    def around(value: float, down: float, up: float) -> dict[str, Any]:
        whole = isinstance(value, int)
        low = max(value / down, 1) if whole else value / down
        return {"low": low, "high": value * up, "log": True, "whole": whole}

    optimizer, training = config.optimizer, config.training
    yield "optimizer.lr", around(optimizer.lr, 8, 4)
    if optimizer.weight_decay:
        yield "optimizer.weight_decay", around(optimizer.weight_decay, 10, 10)
    yield "training.epochs", around(training.epochs, 3, 3)
    yield "training.batch_size", around(training.batch_size, 2, 2)
    if config.data.numbers == "bins":
        yield "data.bins", {"low": 1, "high": max(64, config.data.bins), "log": True, "whole": True}
    layers = list(_layers(config.model_dump(mode="json")["model"], "model"))
    dense = [(key, layer) for key, layer in layers if layer["type"].endswith("dense")]
    # The last dense before a reshape, or before a shortcut is added, must keep its width.
    fixed: set[str] = set()
    last = ""
    for key, layer in layers:
        if layer["type"] == "reshape":
            fixed.add(last)
        elif layer["type"] == "residual":
            fixed.update([inner for inner, _ in dense if inner.startswith(f"{key}.")][-1:])
        last = key if layer["type"].endswith("dense") else last
    for key, layer in dense[:-1]:
        if key not in fixed:
            yield f"{key}.units", around(layer["units"], 2, 3)
    for key, layer in layers:
        if layer["type"] == "dropout":
            yield f"{key}.rate", {"low": 0, "high": max(0.4, layer["rate"])}
        elif layer["type"] == "repeat":
            yield f"{key}.times", {"low": 1, "high": layer["times"] + 1, "whole": True}


def _layers(stack: list[dict[str, Any]], prefix: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Not inside `gated`, whose branches must keep the same size."""
    for index, layer in enumerate(stack):
        yield f"{prefix}.{index}", layer
        if layer["type"] in ("repeat", "residual", "sequence"):
            yield from _layers(layer["layers"], f"{prefix}.{index}.layers")
