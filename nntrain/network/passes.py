"""The two ways to run a layer's passes. Either can be called while a tape is being made."""

from dataclasses import dataclass

import numpy as np

from nntrain.core.blame import blaming
from nntrain.core.types import Array, Shape
from nntrain.engine.tape import in_python
from nntrain.engine.twins import TeamOwn, Twin
from nntrain.layers import Layer, Own


@dataclass(frozen=True)
class WrittenPasses:
    """Runs the layer's own code. A tape stops for it, and calls it in Python at every step."""

    layer: Layer

    def forward(self, x: Array, y: Array, own: Own) -> None:
        in_python(self._call, "forward", x, y, own)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: Own) -> None:
        in_python(self._call, "backward", x, y, dy, dx, own)

    def _call(self, method: str, *arguments: object) -> None:
        with blaming(self.layer, method):
            getattr(self.layer, method)(*arguments)


@dataclass(frozen=True)
class CheckedPasses:
    """Runs a twin. Kernels check no bounds, so the arrays are first compared with its plan."""

    twin: Twin
    like: Array
    """An array with the right number of samples and the right dtype."""

    def forward(self, x: Array, y: Array, own: TeamOwn) -> None:
        inputs, outputs = self.twin.input_shape, self.twin.output_shape
        self.twin.forward(self._read("x", x, inputs), self._written("y", y, outputs), own)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        inputs, outputs = self.twin.input_shape, self.twin.output_shape
        x, y = self._read("x", x, inputs), self._read("y", y, outputs)
        dy, dx = self._read("dy", dy, outputs), self._written("dx", dx, inputs)
        self.twin.backward(x, y, dy, dx, own)

    def _read(self, name: str, array: Array, sample: Shape) -> Array:
        """A user's block may pass on a slice, or another dtype. That is copied."""
        if array.dtype != self.like.dtype or not array.flags.carray:
            array = np.array(array, self.like.dtype, order="C")
        return self._written(name, array, sample)

    def _written(self, name: str, array: Array, sample: Shape) -> Array:
        shape, layer = (len(self.like), *sample), self.twin.layer
        if array.shape != shape:
            raise ValueError(
                f"{layer.type_name()} needs {name} of shape {shape}, not {array.shape}"
            )
        if array.dtype != self.like.dtype or not array.flags.carray:
            raise ValueError(f"{layer.type_name()} needs {name} as contiguous {self.like.dtype}")
        return array
