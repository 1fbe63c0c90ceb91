"""A config joined to its data: read, split, completed and checked, with no network built yet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nntrain.config import Config
from nntrain.core.types import Array, Engine, Shape
from nntrain.data.encoding.base import Encoder
from nntrain.data.splits import Fold
from nntrain.engine.selftest import usable_engine
from nntrain.features import Extracted
from nntrain.layers import Reshape
from nntrain.layers.base import Part
from nntrain.model import Member, Model
from nntrain.model.trends import Trends
from nntrain.network import Network, planning
from nntrain.network.head import Head
from nntrain.network.substitution import Node, substitute
from nntrain.recipes import Recipe
from nntrain.tasks import Decision, Task


@dataclass(frozen=True)
class Experiment:
    config: Config
    """The config, with every default filled in."""
    recipe: Recipe | None
    data: Extracted
    folds: Sequence[Fold]
    """Each member's rows. With a split by time, `size` more members follow, which repeat the
    training of the first ones on all rows."""
    encoders: Sequence[Encoder]
    trends: Sequence[Trends | None]
    head: Head
    engine: Engine
    source: Model | None = None
    """The model that `init_from` names."""
    inherited: Sequence[Mapping[str, Array]] = ()
    """With `init_from`: each member's initial weights."""
    ensemble: Sequence[Experiment] = ()
    """One for each variant in the config's `ensemble`."""

    @property
    def variants(self) -> Sequence[Experiment]:
        """What is trained: the ensemble's variants, or else this experiment alone."""
        return self.ensemble or (self,)

    def numbers(self, variant: int) -> range:
        """The numbers of a variant's members in the run, in the order of the folds."""
        return range(variant * len(self.folds), (variant + 1) * len(self.folds))

    def numbers_in(self, folds: slice) -> list[int]:
        """The numbers of these folds' members, one variant after another."""
        return [own for index in range(len(self.variants)) for own in self.numbers(index)[folds]]

    def located(self, number: int) -> tuple[int, int]:
        """The variant and the fold of the run's member with this number."""
        return divmod(number, len(self.folds))

    @property
    def task(self) -> Task:
        return self.data.schema.target

    @property
    def size(self) -> int:
        """How many members each variant has in the finished model."""
        return self.config.training.folds

    @property
    def trains_side_by_side(self) -> bool:
        """Whether members train at once, on one thread each. A single fold has all the threads, and
        the NumPy engine is for reading and debugging, so those train one member at a time.
        """
        return self.engine == "fast" and self.size > 1

    @cached_property
    def plan(self) -> Part:
        """The stack as written, for the first member's inputs."""
        return planning.plan_stack(self.head.stack, self.encoders[0].shape)

    @property
    def root(self) -> Node:
        return substitute(self.plan, self.engine)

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
        root = self.root
        rows = max(self.batch_rows, planning.scoring_rows(root))
        return planning.memory_needed(root, rows, copies)

    def member(self, fold: int, threads: int, weights: Mapping[str, Array] | None = None) -> Member:
        encoder, rows = self.encoders[fold], self.folds[fold].train
        rng = np.random.default_rng([self.config.training.seed, 1, fold])
        engine = usable_engine(self.engine)
        layers = self.head.trained(engine)
        network = Network(
            layers,
            encoder.shape,
            seed=rng,
            threads=threads,
            engine=engine,
            padded=encoder.keeps_padding,
            weights=weights or self.data.weights,
        )
        y = self.data.train.targets_to_fit(rows)
        if (bias := self.task.first_bias(y)) is not None:
            biases = [own for name, own in network.params.items() if name.endswith(".bias")]
            if biases and biases[-1].shape == bias.shape:
                biases[-1][...] = bias
        if weights is not None:
            network.arena.fill(network.arena.values, weights)
        elif self.inherited:
            fresh = network.arena.named(network.arena.values)
            network.arena.fill(network.arena.values, {**fresh, **self.inherited[fold]})
        saved = None
        if self.source is not None and self.source.has_outputs_for(self.task, self.head):
            start = self.source.member_for(fold)
            saved = start.scale, start.offset
        alike = self.task.target_is_input and self.config.data.numbers == "shared"
        channels = 1 if alike else network.output_shape[-1]
        scale, offset = self.task.fit_scaling(self.head, channels, y, saved)
        return Member(fold, self.head, encoder, network, scale, offset, self.trends[fold])

    def model(self, members: Sequence[Member]) -> Model:
        """A model of these members, before calibration."""
        y = self.data.train.y
        if self.size == 1:
            y = self.data.train.targets_to_fit(self.folds[members[0].fold].train)
        baseline = tuple(self.task.baseline(y).tolist())
        schema, features = self.data.schema, self.data.features
        return Model(schema, members, baseline, self.initial_decision(y), features=features)

    def initial_decision(self, y: Array) -> Decision:
        return self.task.initial_decision(self.head.loss, y, self.config.training.threshold)
