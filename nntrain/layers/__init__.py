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
from nntrain.layers.attention import Attention
from nntrain.layers.base import Graph, Layer, Own, Param, Plan
from nntrain.layers.blocks import Concat, Gated, Repeat, Residual
from nntrain.layers.convolution import Conv1d, Conv2d
from nntrain.layers.dense import Dense, ScaledDense
from nntrain.layers.dropout import Dropout
from nntrain.layers.embedding import ClassToken, Embedding, Positions
from nntrain.layers.initializers import weights
from nntrain.layers.normalization import BatchNorm, LayerNorm, RMSNorm
from nntrain.layers.pooling import (
    AvgPool1d,
    AvgPool2d,
    GlobalAvgPool,
    GlobalMaxPool,
    MaxPool1d,
    MaxPool2d,
)
from nntrain.layers.pretrained import Pretrained
from nntrain.layers.recurrent import GRU, LSTM
from nntrain.layers.sequence import Sequence
from nntrain.layers.shapes import Flatten, Reshape, Slice
from nntrain.layers.softmax import LogSoftmax, Softmax
from nntrain.layers.sparse import SparseDense
from nntrain.layers.upsampling import ConvTranspose2d, Resize, Upsample2d

__all__ = [
    "ELU",
    "GELU",
    "GRU",
    "LSTM",
    "SELU",
    "Activation",
    "Attention",
    "AvgPool1d",
    "AvgPool2d",
    "BatchNorm",
    "ClassToken",
    "Concat",
    "Conv1d",
    "Conv2d",
    "ConvTranspose2d",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "Gated",
    "GlobalAvgPool",
    "GlobalMaxPool",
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
    "Positions",
    "Pretrained",
    "RMSNorm",
    "ReLU",
    "Repeat",
    "Reshape",
    "Residual",
    "Resize",
    "ScaledDense",
    "Sequence",
    "SiLU",
    "Sigmoid",
    "Slice",
    "Softmax",
    "SparseDense",
    "Tanh",
    "Upsample2d",
    "weights",
]
