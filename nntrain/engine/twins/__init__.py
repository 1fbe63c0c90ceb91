"""Twins: faster ways to compute what the layers compute."""

from nntrain import layers
from nntrain.engine.twins.activations import ActivationTwin
from nntrain.engine.twins.attention import AttentionTwin
from nntrain.engine.twins.base import Space, TeamOwn, Twin
from nntrain.engine.twins.batch_norm import BatchNormTwin
from nntrain.engine.twins.blocks import (
    ConcatTwin,
    CopyTwin,
    GatedTwin,
    ResidualTwin,
    SequenceTwin,
    SliceTwin,
)
from nntrain.engine.twins.cached import (
    CachedAttentionTwin,
    CachedPositionsTwin,
    CachedRecurrentTwin,
)
from nntrain.engine.twins.convolution import ConvolutionTwin
from nntrain.engine.twins.dense import DenseTwin, ScaledDenseTwin
from nntrain.engine.twins.dropout import DropoutTwin
from nntrain.engine.twins.embedding import ClassTokenTwin, EmbeddingTwin, PositionsTwin
from nntrain.engine.twins.layer_norm import LayerNormTwin, RMSNormTwin
from nntrain.engine.twins.pooling import (
    AvgPoolTwin,
    GlobalAvgPoolTwin,
    GlobalMaxPoolTwin,
    MaxPoolTwin,
)
from nntrain.engine.twins.recurrent import RecurrentTwin
from nntrain.engine.twins.softmax import LogSoftmaxTwin, SoftmaxTwin
from nntrain.engine.twins.sparse import SparseDenseTwin
from nntrain.engine.twins.upsampling import ConvTransposeTwin, ResizeTwin, UpsampleTwin
from nntrain.layers import cached

__all__ = [
    "CACHED_TWINS",
    "TWINS",
    "ActivationTwin",
    "Pattern",
    "SequenceTwin",
    "Space",
    "TeamOwn",
    "Twin",
]

Pattern = tuple[type[layers.Layer], ...]

TWINS: dict[Pattern, type[Twin]] = {
    (layers.Conv2d, layers.ReLU, layers.MaxPool2d): ConvolutionTwin,
    (layers.Conv2d, layers.MaxPool2d, layers.ReLU): ConvolutionTwin,
    (layers.Conv2d, layers.MaxPool2d): ConvolutionTwin,
    (layers.Conv2d, layers.ReLU): ConvolutionTwin,
    (layers.Dense, layers.ReLU): DenseTwin,
    (layers.ScaledDense, layers.ReLU): ScaledDenseTwin,
    (layers.BatchNorm, layers.ReLU): BatchNormTwin,
    (layers.Attention,): AttentionTwin,
    (layers.AvgPool1d,): AvgPoolTwin,
    (layers.AvgPool2d,): AvgPoolTwin,
    (layers.BatchNorm,): BatchNormTwin,
    (layers.ClassToken,): ClassTokenTwin,
    (layers.Concat,): ConcatTwin,
    (layers.Conv1d,): ConvolutionTwin,
    (layers.Conv2d,): ConvolutionTwin,
    (layers.ConvTranspose2d,): ConvTransposeTwin,
    (layers.Dense,): DenseTwin,
    (layers.Dropout,): DropoutTwin,
    (layers.Embedding,): EmbeddingTwin,
    (layers.Flatten,): CopyTwin,
    (layers.Gated,): GatedTwin,
    (layers.GlobalAvgPool,): GlobalAvgPoolTwin,
    (layers.GlobalMaxPool,): GlobalMaxPoolTwin,
    (layers.GRU,): RecurrentTwin,
    (layers.LayerNorm,): LayerNormTwin,
    (layers.LogSoftmax,): LogSoftmaxTwin,
    (layers.LSTM,): RecurrentTwin,
    (layers.MaxPool1d,): MaxPoolTwin,
    (layers.MaxPool2d,): MaxPoolTwin,
    (layers.Positions,): PositionsTwin,
    (layers.Pretrained,): SequenceTwin,
    (layers.Repeat,): SequenceTwin,
    (layers.Reshape,): CopyTwin,
    (layers.Residual,): ResidualTwin,
    (layers.Resize,): ResizeTwin,
    (layers.RMSNorm,): RMSNormTwin,
    (layers.ScaledDense,): ScaledDenseTwin,
    (layers.Sequence,): SequenceTwin,
    (layers.Slice,): SliceTwin,
    (layers.Softmax,): SoftmaxTwin,
    (layers.SparseDense,): SparseDenseTwin,
    (layers.Upsample2d,): UpsampleTwin,
}
"""The twin for each run of neighbouring layers. The first match wins, so the fused ones come first.
Types match exactly, so a subclass runs as it is written. Activations need no entry."""

CACHED_TWINS: dict[Pattern, type[Twin]] = {
    (cached.CachedAttention,): CachedAttentionTwin,
    (cached.CachedGRU,): CachedRecurrentTwin,
    (cached.CachedLSTM,): CachedRecurrentTwin,
    (cached.CachedPositions,): CachedPositionsTwin,
}
"""These have no backward pass, and so no gradient to check."""
