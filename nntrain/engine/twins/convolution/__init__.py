"""The twin of the convolution layers, and three ways to compute the same sums."""

from nntrain.engine.twins.convolution.twin import ConvolutionTwin

__all__ = ["ConvolutionTwin"]
