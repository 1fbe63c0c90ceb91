"""Schedules: the factor on the learning rate. They keep no state, so resuming is exact."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from nntrain.core.options import Choice, option
from nntrain.core.types import Array


class Schedule(Choice):
    """A factor on the learning rate for each step."""

    family = "schedule"

    warmup: float = option(0.0, "Epochs, or a part of one, over which the rate rises from 0.", ge=0)

    def factors(self, losses: Sequence[float], steps: int, epochs: int) -> Array:
        """The factors for the `steps` of the epoch that follows those that gave `losses`."""
        elapsed = len(losses) + np.arange(steps) / steps
        ramp = np.minimum(1, (elapsed + 1 / steps) / self.warmup) if self.warmup else np.ones(steps)
        factors: Array = ramp * self.curve(elapsed, epochs, losses)
        return factors

    @abstractmethod
    def curve(self, elapsed: Array, epochs: int, losses: Sequence[float]) -> Array | float:
        """The factor after `elapsed` of `epochs`, apart from the warm-up."""


class Constant(Schedule):
    """The rate stays as it is."""

    def curve(self, elapsed: Array, epochs: int, losses: Sequence[float]) -> float:
        return 1.0


class Step(Schedule):
    """The rate is multiplied by `factor` after each `every` epochs."""

    every: int = option(10, "Epochs between drops.", gt=0)
    factor: float = option(0.1, "What each drop multiplies the rate by.", gt=0, le=1)

    def curve(self, elapsed: Array, epochs: int, losses: Sequence[float]) -> float:
        return self.factor ** (len(losses) // self.every)


class Cosine(Schedule):
    """After the warm-up, the rate falls along half a cosine."""

    final: float = option(0.0, "The share of the rate that is left at the end.", ge=0, le=1)

    def curve(self, elapsed: Array, epochs: int, losses: Sequence[float]) -> Array:
        return _ease(1, self.final, (elapsed - self.warmup) / max(epochs - self.warmup, 1e-9))


class Linear(Schedule):
    """The rate is held, and then falls in a straight line to 0."""

    hold: float = option(0.0, "The share of training before it starts to fall.", ge=0, lt=1)

    def curve(self, elapsed: Array, epochs: int, losses: Sequence[float]) -> Array:
        return np.asarray(np.minimum(1, (1 - elapsed / epochs) / (1 - self.hold)))


class OneCycle(Schedule):
    """The rate rises from a 25th of `lr` to `lr`, then falls to almost 0, along two cosines."""

    peak: float = option(0.3, "The share of training after which the rate is highest.", gt=0, lt=1)

    def curve(self, elapsed: Array, epochs: int, losses: Sequence[float]) -> Array:
        done = elapsed / epochs
        rising = _ease(1 / 25, 1, done / self.peak)
        falling = _ease(1, 1e-5, (done - self.peak) / (1 - self.peak))
        return np.where(done < self.peak, rising, falling)


class Plateau(Schedule):
    """The rate drops when the validation loss (without one, the training loss) stops falling."""

    patience: int = option(5, "Epochs without a new lowest loss that cause a drop.", gt=0)
    factor: float = option(0.5, "What each drop multiplies the rate by.", gt=0, le=1)

    def curve(self, elapsed: Array, epochs: int, losses: Sequence[float]) -> float:
        lowest, waited, drops = np.inf, 0, 0
        for loss in losses:
            waited = 0 if loss < lowest else waited + 1
            lowest = min(lowest, loss)
            if waited == self.patience:
                waited, drops = 0, drops + 1
        return self.factor**drops


def _ease(start: float, end: float, progress: Array) -> Array:
    eased: Array = end + (start - end) * (1 + np.cos(np.pi * np.clip(progress, 0, 1))) / 2
    return eased
