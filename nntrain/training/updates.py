"""Moving the weights: the optimizer's step, and a moving average of its results."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from nntrain.core.types import Array
from nntrain.engine import updates
from nntrain.engine.kernels import aligned
from nntrain.engine.muon import MuonTwin
from nntrain.engine.tape import in_python
from nntrain.network.arena import Arena, Entry
from nntrain.network.substitution import NUMPY_IN_USE, chosen_twin
from nntrain.optimizers import Muon, Optimizer, clipped

_AVERAGINGS_PER_WINDOW = 16


class Update:
    """The update as NumPy runs it. It works on all the trained parameters, in one flat array."""

    why_slow = NUMPY_IN_USE

    def __init__(self, optimizer: Optimizer, arena: Arena, window: float) -> None:
        """The moving average spans `window` steps. With 0, there is none."""
        self.optimizer, self.window = optimizer, window
        self.weights = arena.values[: arena.trained]
        self.gradients = arena.gradients[: arena.trained]
        self.moments = {name: aligned((arena.trained,), np.float32) for name in optimizer.moments}
        self.average = self.weights.copy() if window else None
        # Each weight matrix is updated apart, so that threads divide it as they did its gradient.
        trained = sorted((e.start, e.rate) for e in arena.entries.values() if e.is_trained)
        rates = {start: rate for start, rate in trained if start <= arena.decayed}
        rates |= {start: rate for (_, last), (start, rate) in pairwise(trained) if rate != last}
        arrays = self.weights, self.gradients, *self.moments.values()
        self.pieces: list[tuple[list[Array], float, float]] = []
        """Slices of w, g and the moments, each with its weight decay and its rate's factor."""
        hidden = _hidden_matrices(arena) if isinstance(optimizer, Muon) else []
        self.matrices: list[Any] = [
            tuple(entry.view(a).reshape(-1, entry.param.shape[-1]) for a in arrays[:3])
            for entry in hidden
        ]
        """The w, g and m that Muon takes as matrices."""
        for start, stop in pairwise(sorted({*rates, arena.trained})):
            if any(entry.start == start for entry in hidden):
                continue
            decay = optimizer.weight_decay if start < arena.decayed else 0.0
            self.pieces.append(([array[start:stop] for array in arrays], decay, rates[start]))

    def settings(self, first: int, factors: Array) -> Array:
        """A row for each step from number `first` on: its learning rate, its number, and how far
        the average moves towards the weights. `factors` are the schedule's.
        """
        t = first + np.arange(len(factors))
        shares = np.zeros(len(t))
        if self.window:
            # Neighbouring steps differ little, so a pass over memory after each would be wasted.
            every = min(max(1, int(self.window / _AVERAGINGS_PER_WINDOW)), 8)
            # Early on the window is shorter, so that the random first weights are soon forgotten.
            shares = np.where(t % every, 0, 1 - np.exp(-every / np.minimum(self.window, t / 4)))
        return np.column_stack([self.optimizer.lr * factors, t, shares])

    def __call__(self, settings: Array) -> None:
        lr, t, share = settings.tolist()
        if self.optimizer.clip_norm is not None:
            self.gradients[...] = clipped(self.gradients, self.optimizer.clip_norm)
        for (w, g, *moments), decay, factor in self.pieces:
            results = self.optimizer.step(w, g, tuple(moments), factor * lr, t, decay)
            for array, result in zip((w, *moments), results, strict=True):
                array[...] = result
        if isinstance(muon := self.optimizer, Muon):
            for w, g, m in self.matrices:
                w[...], m[...] = muon.matrix_step(w, g, m, lr, muon.weight_decay)
        if self.average is not None:
            self.average += share * (self.weights - self.average)


class FastUpdate(Update):
    """The same with kernels, so that a tape can hold it."""

    def __init__(self, optimizer: Optimizer, arena: Arena, window: float, threads: int) -> None:
        super().__init__(optimizer, arena, window)
        make = partial(updates.OptimizerTwin, optimizer, threads)
        self.twin, self.why_slow = chosen_twin(optimizer, make)
        self.muon = None
        if self.twin is not None and self.matrices and isinstance(optimizer, Muon):
            self.muon = MuonTwin(optimizer, self.matrices, threads)

    def __call__(self, settings: Array) -> None:
        if self.twin is None:
            in_python(super().__call__, settings)
            return
        lr, t, share = settings.reshape(3, 1)
        if self.optimizer.clip_norm is not None:
            updates.clip(self.gradients, self.optimizer.clip_norm)
        for arrays, decay, factor in self.pieces:
            self.twin.step(arrays, lr, t, decay, factor)
        if self.muon is not None:
            self.muon.step(lr, self.optimizer.weight_decay)
        if self.average is not None:
            updates.move_towards(self.weights, share, self.average)


def _hidden_matrices(arena: Arena) -> list[Entry]:
    """The trained weights, apart from tables, pretrained ones, and those that read the input or
    give the output.
    """
    weights = [e for e in arena.entries.values() if e.param.decay and len(e.param.shape) > 1]
    return [e for e in weights[1:-1] if e.is_trained and e.rate == 1 and not e.param.is_table]
