"""One network of a model, from rows to its outputs."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from nntrain.core.errors import InputError
from nntrain.core.types import Array
from nntrain.data.encoding.base import Encoder
from nntrain.data.encoding.scaler import Scaler
from nntrain.layers.steps import real_lengths
from nntrain.model.trends import Trends
from nntrain.network import Network
from nntrain.network.head import Head


@dataclass(frozen=True)
class Member:
    """One member of an ensemble: a network, with what was fitted on its training rows."""

    fold: int
    head: Head
    encoder: Encoder
    network: Network
    scale: Array
    offset: Array
    """Scores are multiplied by `scale` and shifted by `offset`. That restores a target's units,
    or removes the bias that class weights cause."""
    trends: Trends | None = None
    variant: int = 0
    """The place of its config in the run's `ensemble`."""
    weight: float = 1.0
    """What it counts for, against the other members."""
    _longer: dict[tuple[int, int], Member] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    def encode(self, x: Array, rows: Array, out: Array, inner_folds: Array | None = None) -> None:
        """Make the network's inputs, with the engine that the network uses."""
        fill = self.encoder.fill_fast if self.network.engine == "fast" else self.encoder.fill
        fill(x, rows, out, inner_folds)

    def outputs(self, x: Array, rows: Array) -> Array:
        result = np.empty((len(rows), *self.network.output_shape), np.float32)

        def work(some: slice, thread: int) -> None:
            result[some] = self.block_outputs(x, rows[some].astype(np.intp), thread)

        self.network.in_blocks(len(rows), work)
        return result

    def block_outputs(self, x: Array, rows: Array, thread: int) -> Array:
        """The result is a buffer, which the thread's next block overwrites."""
        if self.network.padding is not None and x.shape[1] != self.network.input_shape[0]:
            return self._outputs_at_any_length(x[rows], self.network.padding, thread)
        batch = self.network.scoring_batch(len(rows), thread)
        self.encode(x, rows, batch.x)
        batch.forward()
        return batch.y

    def _outputs_at_any_length(self, x: Array, padding: float, thread: int) -> Array:
        """A sample's own length decides how far it is padded, so no other sample affects it."""
        steps, lengths = self.network.input_shape[0], real_lengths(x, padding)
        sizes = steps << np.ceil(np.log2(np.maximum(lengths / steps, 1))).astype(int)
        outputs = np.empty((len(x), *self.network.output_shape), np.float32)
        for size in np.unique(sizes).tolist():
            chosen = x[sizes == size, :size]
            padded = np.full((len(chosen), size, *x.shape[2:]), padding, np.result_type(x, "f4"))
            padded[:, : chosen.shape[1]] = chosen
            member = self if size == steps else self._for_steps(size, lengths.max(), thread)
            outputs[sizes == size] = member.block_outputs(
                padded, np.arange(len(padded)), 0 if size > steps else thread
            )
        return outputs

    def _for_steps(self, steps: int, longest: int, thread: int) -> Member:
        if (steps, thread) not in self._longer:
            assert isinstance(self.encoder, Scaler)
            encoder, network = self.encoder.with_steps(steps), None
            with suppress(InputError):
                network = self.network.rebuilt(input_shape=encoder.shape)
            if network is None or network.output_shape != self.network.output_shape:
                raise InputError(
                    f"A sequence has {longest:,} steps, but the model has weights or outputs for "
                    f"only {self.network.input_shape[0]:,}. Shorten it, or train on data that is "
                    "padded to that length."
                )
            self._longer[steps, thread] = replace(self, encoder=encoder, network=network)
        member = self._longer[steps, thread]
        member.network.arena.values[...] = self.network.arena.values  # Training may have gone on.
        return member


def weighted_mean(members: Sequence[Member], value_of: Callable[[Member], Array]) -> Array:
    first, *others = members
    total = first.weight * value_of(first)
    for member in others:
        total += member.weight * value_of(member)
    return np.asarray(total / sum(member.weight for member in members))


def by_fold(members: Sequence[Member]) -> dict[int, list[Member]]:
    """The members of each fold: one for each variant."""
    folds = dict.fromkeys(member.fold for member in members)
    return {fold: [member for member in members if member.fold == fold] for fold in folds}


def extended(members: Sequence[Member], estimates: Array, x: Array) -> Array:
    """The estimates for the rows of x, with the members' trends added."""
    if not any(member.trends for member in members):
        return estimates
    return weighted_mean(
        members, lambda m: m.trends.extend(estimates, x) if m.trends else estimates
    )
