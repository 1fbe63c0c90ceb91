"""Twins: faster ways to compute what the layers compute."""

from nntrain import layers
from nntrain.engine.twins.activations import ActivationTwin
from nntrain.engine.twins.base import Space, TeamOwn, Twin
from nntrain.engine.twins.batch_norm import BatchNormTwin
from nntrain.engine.twins.blocks import CopyTwin, GatedTwin, ResidualTwin, SequenceTwin
from nntrain.engine.twins.convolution import ConvolutionTwin
from nntrain.engine.twins.dense import DenseTwin, ScaledDenseTwin
from nntrain.engine.twins.dropout import DropoutTwin
from nntrain.engine.twins.embedding import EmbeddingTwin
from nntrain.engine.twins.layer_norm import LayerNormTwin
from nntrain.engine.twins.pooling import AvgPoolTwin, GlobalAvgPoolTwin, MaxPoolTwin
from nntrain.engine.twins.softmax import LogSoftmaxTwin, SoftmaxTwin

__all__ = ["TWINS", "ActivationTwin", "Pattern", "SequenceTwin", "Space", "TeamOwn", "Twin"]

Pattern = tuple[type[layers.Layer], ...]

TWINS: dict[Pattern, type[Twin]] = {
    (layers.Conv2d, layers.ReLU, layers.MaxPool2d): ConvolutionTwin,
    (layers.Conv2d, layers.MaxPool2d, layers.ReLU): ConvolutionTwin,
    (layers.Conv2d, layers.MaxPool2d): ConvolutionTwin,
    (layers.Conv2d, layers.ReLU): ConvolutionTwin,
    (layers.Dense, layers.ReLU): DenseTwin,
    (layers.BatchNorm, layers.ReLU): BatchNormTwin,
    (layers.AvgPool1d,): AvgPoolTwin,
    (layers.AvgPool2d,): AvgPoolTwin,
    (layers.BatchNorm,): BatchNormTwin,
    (layers.Conv1d,): ConvolutionTwin,
    (layers.Conv2d,): ConvolutionTwin,
    (layers.Dense,): DenseTwin,
    (layers.Dropout,): DropoutTwin,
    (layers.Embedding,): EmbeddingTwin,
    (layers.Flatten,): CopyTwin,
    (layers.Gated,): GatedTwin,
    (layers.GlobalAvgPool,): GlobalAvgPoolTwin,
    (layers.LayerNorm,): LayerNormTwin,
    (layers.LogSoftmax,): LogSoftmaxTwin,
    (layers.MaxPool1d,): MaxPoolTwin,
    (layers.MaxPool2d,): MaxPoolTwin,
    (layers.Repeat,): SequenceTwin,
    (layers.Reshape,): CopyTwin,
    (layers.Residual,): ResidualTwin,
    (layers.ScaledDense,): ScaledDenseTwin,
    (layers.Sequence,): SequenceTwin,
    (layers.Softmax,): SoftmaxTwin,
}
"""The twin for each run of neighbouring layers. The first match wins, so the fused ones come first.
Types match exactly, so a subclass runs as it is written. Activations need no entry."""
