"""Recording the kernel calls that some Python makes, to play them again without Python.

A training step makes the same calls on the same buffers every time. Played from compiled code they
cost nanoseconds in place of microseconds, hold no lock that other threads want, and can hand
work to another core far sooner than a sleeping thread would wake.
"""

from nntrain.engine.tape.player import Repeated, Tape
from nntrain.engine.tape.recording import fork, in_python

__all__ = ["Repeated", "Tape", "fork", "in_python"]
