"""The two ways to run a layer's passes. Either can be called while a tape is being made."""

from dataclasses import dataclass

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
        self._require(self.twin.input_shape, x=x)
        self._require(self.twin.output_shape, y=y)
        self.twin.forward(x, y, own)

    def backward(self, x: Array, y: Array, dy: Array, dx: Array, own: TeamOwn) -> None:
        self._require(self.twin.input_shape, x=x, dx=dx)
        self._require(self.twin.output_shape, y=y, dy=dy)
        self.twin.backward(x, y, dy, dx, own)

    def _require(self, sample: Shape, **arrays: Array) -> None:
        shape, dtype = (len(self.like), *sample), self.like.dtype
        for name, array in arrays.items():
            if array.shape != shape or array.dtype != dtype or not array.flags.carray:
                raise ValueError(
                    f"{self.twin.layer.type_name()} needs {name} as a contiguous {dtype} array of "
                    f"shape {shape}, but gets {array.dtype} of shape {array.shape}"
                )
