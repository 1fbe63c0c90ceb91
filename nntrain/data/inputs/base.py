"""What every kind of input provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from nntrain.core.types import Array
from nntrain.layers.base import Graph


class Input(ABC):
    """One named part of a sample: a column of a table, an array or an image."""

    name: str

    @abstractmethod
    def export(self, name: str, missing: Sequence[str], onnx: Graph) -> str:
        """Add a graph input called `name`, and convert it to this input's part of `Dataset.x`.

        `missing` lists the cells that `data.missing` reads as missing values.
        """

    @abstractmethod
    def draw(self, values: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Make test values for an export out of the random `values`.

        Returns them twice: as the exported graph takes them, and as `Dataset.x` holds them.
        """

    @abstractmethod
    def spell(self, value: Array) -> str | None:
        """One row's value as text for a report, or None if it is too large to show as text."""
