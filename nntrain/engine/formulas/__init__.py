"""Compiling an elementwise NumPy expression into one loop, from the text that NumPy runs.

The function is called once with stand-ins for its arrays, which note each operation that is applied
to them. Those notes become the body of a kernel. So an activation, an elementwise loss or an
optimizer is written once, and its loop makes no temporary arrays.
"""

from nntrain.engine.formulas.formula import Formula
from nntrain.engine.formulas.tracing import UntraceableError

__all__ = ["Formula", "UntraceableError"]
