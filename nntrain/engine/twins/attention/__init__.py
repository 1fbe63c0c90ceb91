"""Attention that never holds a whole matrix of scores."""

from nntrain.engine.twins.attention.twin import AttentionTwin

__all__ = ["AttentionTwin"]
