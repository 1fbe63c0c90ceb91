"""Running a frozen pretrained network over many samples."""

import hashlib
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

import nntrain
from nntrain.core.machine import ProcessLock
from nntrain.core.notices import notices, report_progress
from nntrain.core.types import Array, Engine, Shape
from nntrain.core.wording import counted, spell_duration
from nntrain.engine.edits import current_digests
from nntrain.engine.team import Team
from nntrain.engine.threads import single_threaded_blas
from nntrain.features.cache import FeatureCache
from nntrain.layers import Pretrained
from nntrain.layers.base import Graph
from nntrain.network import Network
from nntrain.network.buffers import Buffers

_USES_OF_A_WEIGHT = 640
"""In one batch. Each reads all the weights from memory, and yet should stay in the cache."""
_SECONDS_TO_MEASURE, _SECONDS_WORTH_SAYING = 1.0, 3.0


class Backbone:
    """Its weights are held once, and serve batches of every length and every thread."""

    def __init__(
        self,
        layer: Pretrained,
        shape: Shape,
        weights: Mapping[str, Array],
        threads: int | None = None,
        engine: Engine = "fast",
    ) -> None:
        """For text, `shape` holds the most tokens that are read."""
        self.layer, self.shape, self.takes_text = layer, shape, layer.padding_token() is not None
        self.network = Network(layer, shape, threads=threads, engine=engine, weights=weights)
        self._networks = {shape: self.network}
        self._memory: dict[int, dict[str, Array]] = defaultdict(dict)
        self._buffers: dict[tuple[Shape, int, int], Buffers] = {}
        self._busy = ProcessLock()

    def __reduce__(self) -> tuple[Any, ...]:
        settings = self.network.cores, self.network.engine
        return Backbone, (self.layer, self.shape, self.weights, *settings)

    @property
    def weights(self) -> dict[str, Array]:
        return self.network.arena.named(self.network.arena.values)

    @property
    def width(self) -> int:
        return self.network.output_shape[0]

    def encode(self, samples: Sequence[Array] | Array, remember: bool = False) -> Array:
        """A row of features for each image, or for each text's tokens.

        With `remember`, features are kept on disk, and those that are there are not made again.
        """
        features = np.empty((len(samples), self.width), np.float32)
        if not remember:
            self._run(samples, np.arange(len(samples)), features, None)
            return features
        with FeatureCache(self._identity, samples, features) as cache:
            self._run(samples, cache.fetch(), features, cache.store)
        return features

    @cached_property
    def _identity(self) -> Any:
        """A hash of all that decides the features: the code, the layers and the weights."""
        code = nntrain.__version__, self.network.engine, current_digests()
        digest = hashlib.sha256(f"{code}{self.layer.model_dump_json(include={'layers'})}".encode())
        digest.update(self.network.arena.values.data)
        return digest

    def export(self, x: str, shape: Shape, onnx: Graph) -> str:
        network = Network(self.layer, shape, engine="numpy", weights=self.network.arena)
        return onnx.network(network, x)

    def _run(
        self,
        samples: Sequence[Array] | Array,
        rows: Array,
        features: Array,
        store: Callable[[Array], None] | None,
    ) -> None:
        batches = list(self._batches(samples, rows))
        pending, cores = iter(batches), self.network.cores
        work = sum(len(some) * shape[0] for shape, some in batches)
        # Rows to predict come in chunks, and the time for one chunk would mislead.
        progress = _Progress(self, work, len(rows), estimates=store is not None)

        def take_batches(thread: int, _: slice) -> None:
            try:
                for shape, some in pending:
                    threads = cores if len(batches) == 1 else 1
                    batch = self._room(shape, thread, threads).batch(len(some), training=False)
                    if self.network.padding is not None:
                        batch.x[...] = self.network.padding
                    for given, row in zip(batch.x, some, strict=True):
                        given[: len(samples[row])] = samples[row]
                    batch.forward()
                    features[some] = batch.y
                    if store is not None:
                        store(some)
                    progress.add(len(some), len(some) * shape[0])
            finally:
                deque(pending, 0)  # After an error or Ctrl-C, leave none for the other threads.

        with self._busy.lock, single_threaded_blas():
            Team(cores).split(len(batches), take_batches)

    def _batches(
        self, samples: Sequence[Array] | Array, rows: Array
    ) -> Iterator[tuple[Shape, Array]]:
        """Texts of like length go together. A text's own length decides how far it is padded."""
        lengths = np.array([len(samples[row]) for row in rows], int)
        if self.takes_text:
            step = 1 << np.maximum(np.log2(np.maximum(lengths, 1)).astype(int) - 3, 0)
            lengths = np.clip(-(-lengths // step) * step, 1, self.shape[0])
        for length in np.unique(lengths)[::-1].tolist():
            alike, shape = rows[lengths == length], (length, *self.shape[1:])
            for some in np.array_split(alike, -(-len(alike) // self._batch_rows(shape))):
                yield shape, some

    def _batch_rows(self, shape: Shape) -> int:
        if self.takes_text:
            return max(1, _USES_OF_A_WEIGHT // shape[0])
        parts = (part for _, part, _ in self.network.plan.walk() if part.plan.params)
        return max(1, _USES_OF_A_WEIGHT // min(math.prod(part.plan.shape[:-1]) for part in parts))

    def _room(self, shape: Shape, thread: int, threads: int) -> Buffers:
        if shape not in self._networks:
            arena, engine = self.network.arena, self.network.engine
            self._networks[shape] = Network(self.layer, shape, engine=engine, weights=arena)
        if self.network.engine == "numpy":  # Its buffers are not shared, and so are not kept.
            self._buffers.clear()
        if (buffers := self._buffers.get(key := (shape, thread, threads))) is None:
            settings = threads, self._batch_rows(shape), self._memory[thread]
            self._buffers[key] = buffers = self._networks[shape].forward_buffers(*settings)
        return buffers


class _Progress:
    """After the first second, it says how long the rest will take."""

    def __init__(self, backbone: Backbone, work: int, samples: int, estimates: bool) -> None:
        self.name, self.samples, self.work = backbone.layer.name, samples, work
        self.estimates = estimates
        self.noun = "text" if backbone.takes_text else "image"
        self.samples_done = self.work_done = 0
        self.began: float | None = None
        self.has_spoken = False
        self._busy = ProcessLock()

    def add(self, samples: int, work: int) -> None:
        with self._busy.lock:
            self.samples_done += samples
            if self.began is None:  # The first batch also loads the kernels.
                self.began, self.work = perf_counter(), self.work - work
            else:
                self.work_done += work
            seconds = perf_counter() - self.began
            if not self.has_spoken and seconds > _SECONDS_TO_MEASURE:
                self.has_spoken = True
                whole = seconds * self.work / self.work_done
                if self.estimates and whole > _SECONDS_WORTH_SAYING:
                    notices.info(
                        f"Running {self.name} on {counted(self.samples, self.noun)} will take "
                        f"about {spell_duration(round(whole))}."
                    )
            if self.has_spoken:
                report_progress(f"Encoding {self.noun}s", self.samples_done, self.samples)
