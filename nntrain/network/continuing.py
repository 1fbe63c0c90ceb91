"""Running a language model's network on a text that grows by one token at a time."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from nntrain.core.errors import InputError, PluginError
from nntrain.core.types import Array
from nntrain.layers.cached import with_caches
from nntrain.network.network import Network

_TOLERANCE = 1e-3


class Continuation:
    """Gives the outputs at the end of a growing text, by running all of it again."""

    def __init__(self, network: Network) -> None:
        self.network, self.context = network, network.input_shape[0]
        self.window: list[int] = []
        """The tokens that the model sees."""

    def restart(self) -> None:
        self.window = []

    def extend(self, tokens: Sequence[int]) -> Array:
        """A full context starts again from its last half, as positions cannot be shifted."""
        if len(self.window) + len(tokens) > self.context:
            kept = min(self.context, max(len(tokens), (self.context + 1) // 2))
            tokens = [*self.window, *tokens][-kept:]
            self.restart()
        self.window += tokens
        return self._last_outputs(len(tokens))

    def _last_outputs(self, new: int) -> Array:
        x = np.zeros((1, self.context))  # What follows the window cannot affect it.
        x[0, : len(self.window)] = self.window
        return np.asarray(self.network.forward(x)[0, len(self.window) - 1])


class CachedContinuation(Continuation):
    """Runs only the new tokens."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self.network = network.rebuilt(with_caches(network.layers, self.context), (1,))
        self.network.batch(self.context, training=False)  # Buffers are allocated once.
        # A frozen block's caches lie outside the arena's slice of state.
        arrays = self.network.arena.named(self.network.arena.values)
        parts = self.network.plan.walk()
        names = (f"{prefix}.{name}" for prefix, part, _ in parts for name in part.plan.state)
        self._state = [(arrays[name], arrays[name].copy()) for name in names]

    def restart(self) -> None:
        super().restart()
        for array, first in self._state:
            array[...] = first

    def _last_outputs(self, new: int) -> Array:
        batch = self.network.batch(new, training=False)
        batch.x[:, 0] = self.window[-new:]
        batch.forward()
        return np.array(batch.y[-1, 0])


def continuation_of(network: Network, tokens: int) -> Continuation:
    """With a cache if that gives the same outputs. It does not where a layer that has no cached
    form, such as one of the user's own, combines steps.
    """
    plain = Continuation(network.rebuilt())
    with suppress(InputError, PluginError, ValueError):
        cached = CachedContinuation(network)
        probe = np.random.default_rng(0).integers(tokens, size=plain.context).tolist()
        expected, found = plain.extend(probe), cached.extend(probe)
        if np.abs(found - expected).max() <= _TOLERANCE * np.abs(expected).max():
            cached.restart()
            return cached
    plain.restart()
    return plain
