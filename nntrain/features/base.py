"""What every way of turning a column's cells into numbers provides."""

from abc import abstractmethod
from typing import Any

import numpy as np

from nntrain.core.options import Options
from nntrain.core.types import Array, Shape
from nntrain.layers.base import Graph


class Extractor(Options):
    """It works in two steps: `read` does what ONNX cannot, and `values` does the rest."""

    column: str

    @property
    @abstractmethod
    def shape(self) -> Shape:
        """That of one row of `values`."""

    @property
    def group(self) -> str:
        """The name by which a `slice` layer takes its values."""
        return "columns"

    @property
    def input_name(self) -> str:
        """The name of its input in an exported graph."""
        return self.column

    @abstractmethod
    def read(self, contents: Array, memory_mb: float) -> Array:
        """From the cells to what an exported graph takes."""

    def values(self, given: Array) -> Array:
        return given

    def samples(self, given: Array) -> Any:
        """What an encoder takes."""
        return given

    @abstractmethod
    def export(self, onnx: Graph) -> str:
        """Add its input to the graph, and `values` as ONNX operators."""

    @abstractmethod
    def draw(self, rows: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Random rows for checking an export: as the graph takes them, and as `read` gives them."""

    def export_metadata(self) -> dict[str, str]:
        """What a caller needs in order to make its input."""
        return {}
