"""The built-in layers, in plain NumPy, and what it takes to write another."""

from nntrain.layers.activations import (
    ELU,
    GELU,
    SELU,
    Activation,
    LeakyReLU,
    Mish,
    ReLU,
    Sigmoid,
    SiLU,
    Tanh,
)
from nntrain.layers.base import Graph, Layer, Own, Param, Plan
from nntrain.layers.blocks import Gated, Repeat, Residual
from nntrain.layers.convolution import Conv1d, Conv2d
from nntrain.layers.dense import Dense, ScaledDense
from nntrain.layers.dropout import Dropout
from nntrain.layers.embedding import Embedding
from nntrain.layers.initializers import weights
from nntrain.layers.normalization import BatchNorm, LayerNorm
from nntrain.layers.pooling import AvgPool1d, AvgPool2d, GlobalAvgPool, MaxPool1d, MaxPool2d
from nntrain.layers.sequence import Sequence
from nntrain.layers.shapes import Flatten, Reshape
from nntrain.layers.softmax import LogSoftmax, Softmax

__all__ = [
    "ELU",
    "GELU",
    "SELU",
    "Activation",
    "AvgPool1d",
    "AvgPool2d",
    "BatchNorm",
    "Conv1d",
    "Conv2d",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "Gated",
    "GlobalAvgPool",
    "Graph",
    "Layer",
    "LayerNorm",
    "LeakyReLU",
    "LogSoftmax",
    "MaxPool1d",
    "MaxPool2d",
    "Mish",
    "Own",
    "Param",
    "Plan",
    "ReLU",
    "Repeat",
    "Reshape",
    "Residual",
    "ScaledDense",
    "Sequence",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Tanh",
    "weights",
]
