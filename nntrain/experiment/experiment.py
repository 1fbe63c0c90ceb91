"""What every member of a run is built from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nntrain.config import Config
from nntrain.core.types import Array, Shape
from nntrain.data.encoding.base import Encoder, center_and_scale
from nntrain.data.splits import Fold
from nntrain.experiment.data import Data
from nntrain.layers import Layer, Reshape
from nntrain.layers.base import Part
from nntrain.losses import ClassLoss
from nntrain.model import Decision, Member, Model
from nntrain.network import Network, planning
from nntrain.network.head import Head
from nntrain.recipes import Recipe


@dataclass(frozen=True)
class Experiment:
    config: Config
    """With every default filled in."""
    recipe: Recipe | None
    data: Data
    folds: Sequence[Fold]
    encoders: Sequence[Encoder]
    head: Head
    source: Model | None = None
    """The model that `init_from` names."""
    inherited: Sequence[Mapping[str, Array]] = ()
    """With `init_from`: each member's first weights."""

    @cached_property
    def plan(self) -> Part:
        """The stack as written, for the first member's inputs."""
        return planning.plan_stack(self.head.stack, self.encoders[0].shape)

    @cached_property
    def image_shape(self) -> Shape:
        """One sample's shape, after any reshape that the stack begins with."""
        first = self.plan.plan.parts[0]
        return first.plan.shape if isinstance(first.layer, Reshape) else first.input_shape

    @property
    def batch_rows(self) -> int:
        return min(self.config.training.batch_size, max(len(fold.train) for fold in self.folds))

    def memory(self) -> int:
        """Bytes to train one member: weights, gradients, moments, the best and a snapshot."""
        copies = 2 * (len(self.config.optimizer.moments) + bool(self.config.training.average)) + 5
        rows = max(self.batch_rows, planning.scoring_rows(self.plan))
        return planning.memory_needed(self.plan, rows, copies)

    def class_weights(self, rows: Array | slice) -> Array | None:
        """Scaled so that their mean over `rows` is 1."""
        loss, target = self.head.loss, self.data.schema.target
        if not isinstance(loss, ClassLoss) or loss.class_weights is None:
            return None
        counts = np.bincount(self.data.train.y[rows], minlength=target.width)
        weights = 1 / np.maximum(counts, 1)
        if not isinstance(loss.class_weights, str):
            weights = np.ones(target.width)
            for name, weight in loss.class_weights.items():
                weights[target.index(name, "loss", "class_weights")] = weight
        return np.asarray(weights / np.average(weights, weights=counts))

    def member(self, fold: int, threads: int, weights: Mapping[str, Array] | None = None) -> Member:
        encoder, rows = self.encoders[fold], self.folds[fold].train
        rng = np.random.default_rng([self.config.training.seed, 1, fold])
        network = Network(self.head.trained, encoder.shape, seed=rng, threads=threads)
        if weights is not None:
            network.arena.fill(network.arena.values, weights)
        elif self.inherited:
            fresh = network.arena.named(network.arena.values)
            network.arena.fill(network.arena.values, {**fresh, **self.inherited[fold]})
        target = self.data.schema.target
        scale, offset = np.ones(target.width), np.zeros(target.width)
        if target.classes is None:
            # A last layer with bounds can reach only what is left unshifted, or even unscaled.
            center, inverse = center_and_scale(self.data.train.y[rows])
            low, high = self.head.stack[-1].bounds
            if {low, high} <= {-np.inf, 0, np.inf}:
                scale = np.divide(1, inverse, out=scale, where=inverse > 0)
            if (low, high) == Layer.bounds:
                offset = center
            if self.source is not None and self.source.schema.target.same_as(target):
                saved = self.source.members[fold % len(self.source.members)]
                scale, offset = saved.scale, saved.offset
        elif (class_weights := self.class_weights(rows)) is not None:
            offset = -np.log(class_weights)
        return Member(fold, encoder, network, scale, offset)

    def model(self, members: Sequence[Member]) -> Model:
        """Before calibration."""
        target, y = self.data.schema.target, self.data.train.y
        rows = self.folds[0].train if len(self.folds) == 1 else slice(None)
        if target.classes is None:
            baseline = y[rows].mean(axis=0)
        else:
            baseline = np.bincount(y[rows], minlength=target.width) / len(y[rows])
        weights, threshold = self.class_weights(rows), self.config.training.threshold
        decision = Decision(
            preference=None if weights is None else tuple(weights.tolist()),
            threshold=threshold if isinstance(threshold, float) else None,
        )
        return Model(self.data.schema, self.head, members, tuple(baseline.tolist()), decision)
