"""Every saved array of a network, in one flat array."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from nntrain.core.blame import blaming
from nntrain.core.errors import InputError
from nntrain.core.types import Array
from nntrain.core.wording import listed
from nntrain.engine.kernels import CACHE_LINE, aligned
from nntrain.layers.base import Layer, Param, Part

_DECAYED, _UNDECAYED, _FROZEN, _STATE = range(4)


class Entry(NamedTuple):
    param: Param
    section: int
    start: int
    owner: Layer
    rate: float
    """What the learning rate is multiplied by."""

    @property
    def is_trained(self) -> bool:
        return self.section in (_DECAYED, _UNDECAYED)

    @property
    def is_state(self) -> bool:
        return self.section == _STATE

    def view(self, flat: Array) -> Array:
        shape = self.param.shape
        return flat[self.start : self.start + math.prod(shape)].reshape(shape)


class Arena:
    """Decayed parameters come first, then other trained ones, then frozen arrays, then state.

    An optimizer can then work on one contiguous slice, and one copy saves the whole network.
    """

    def __init__(self, root: Part, dtype: DTypeLike) -> None:
        found: list[tuple[str, Param, int, Layer]] = []
        rates: dict[str, float] = {}
        for prefix, part, frozen in root.walk():
            rates[prefix] = rates.get(prefix.rpartition(".")[0], 1.0) * part.layer.rate_factor()
            for name, param in part.plan.params.items():
                section = _DECAYED if param.decay else _UNDECAYED
                found.append(
                    (f"{prefix}.{name}", param, _FROZEN if frozen else section, part.layer)
                )
            for name, param in part.plan.state.items():
                found.append((f"{prefix}.{name}", param, _FROZEN if frozen else _STATE, part.layer))
        starts: dict[str, int] = {}
        ends = [0]
        stride = CACHE_LINE // np.dtype(dtype).itemsize
        for section in range(4):
            end = ends[-1]
            for name, param, *_ in (entry for entry in found if entry[2] == section):
                starts[name] = end
                end += -(-math.prod(param.shape) // stride) * stride
            ends.append(end)
        _, self.decayed, self.trained, self._state_start, size = ends
        self.entries = {
            name: Entry(param, section, starts[name], owner, rates[name.rpartition(".")[0]])
            for name, param, section, owner in found
        }
        self.values = aligned((size,), dtype)
        self.gradients = aligned((size,), dtype)

    def initialize(self, rng: np.random.Generator, given: Mapping[str, Array]) -> None:
        """Copy the arrays that are `given`, and draw the others."""
        views = self.named(self.values)
        self.fill(self.values, views | {name: given[name] for name in given if name in views})
        for name, entry in self.entries.items():
            if name in given:
                continue
            init, shape = entry.param.init, entry.param.shape
            with blaming(entry.owner, "plan"):
                entry.view(self.values)[...] = init(rng, shape) if callable(init) else init

    def state(self) -> Array:
        """The slice that forward passes may change in training."""
        return self.values[self._state_start :]

    def named(self, flat: Array) -> dict[str, Array]:
        """Views by name into any array laid out like `values`, or like its trained slice."""
        entries = self.entries.items()
        return {name: entry.view(flat) for name, entry in entries if entry.start < len(flat)}

    def fill(self, flat: Array, tensors: Mapping[str, Array]) -> None:
        views = self.named(flat)
        wrong = [
            name
            for name in sorted(views.keys() | tensors.keys())
            if name not in views or name not in tensors or views[name].shape != tensors[name].shape
        ]
        if wrong:
            raise InputError(
                f"The saved weights do not fit the stack: {listed(wrong, 4)} differ. "
                "Use the layers, and the plugins, that they were trained with."
            )
        for name, view in views.items():
            view[...] = tensors[name]
