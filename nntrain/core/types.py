"""Names for the types that most signatures use, and the smallest number worth keeping."""

from typing import Any, Literal

from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Values = Any
"""What a formula takes and gives: an array or, when the engine compiles it, one element."""

Engine = Literal["fast", "numpy"]
"""What runs the layers: compiled code where there is some, or their own NumPy passes."""

TINY = 1e-30
"""Smaller values are set to zero, as subnormal floats slow many processors a hundredfold."""
