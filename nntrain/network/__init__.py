"""The builder: plan a stack, substitute twins, allocate once, and run it."""

from nntrain.network.network import Network

__all__ = ["Network"]
