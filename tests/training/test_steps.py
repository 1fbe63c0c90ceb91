import gc
import weakref

import numpy as np
import pytest

from nntrain import JobError
from nntrain.training.observers import Supervisor
from nntrain.training.profiling import profile_step
from nntrain.training.trainer import Trainer
from support import blobs, experiment_of

WIDE = [{"type": "dense", "units": 300}, "batch_norm", "relu", "dropout"] * 2 + ["dense"]


def wide_experiment(**sections):
    training = {"epochs": 3, "batch_size": 50, "average": 1}
    return experiment_of(blobs(700), model=WIDE, training=training, **sections)


def test_long_stretches_on_threads_equal_single_steps_resumed_each_time(monkeypatch):
    experiment = wide_experiment()
    whole = Trainer(experiment, 0, 3).run(Supervisor())

    class Impatient(Supervisor):
        def advanced(self, fold, epochs, rows):
            self.stopping = True

    monkeypatch.setattr("nntrain.training.trainer._POLL_SECONDS", -1)
    snapshot, stops = None, 0
    while snapshot is None or not snapshot.position.finished:
        snapshot, stops = Trainer(experiment, 0, 3, snapshot).run(Impatient()), stops + 1
    assert stops == 3 * 12
    np.testing.assert_equal(dict(snapshot.tensors), dict(whole.tensors))


def test_a_finished_trainer_is_freed_without_the_collector():
    trainer = Trainer(wide_experiment(), 0, 2)
    gc.disable()
    try:
        trainer.run(Supervisor())
        held = weakref.ref(trainer), weakref.ref(trainer.network.arena)
        del trainer
        assert [reference() for reference in held] == [None, None]
    finally:
        gc.enable()


def test_a_profile_covers_every_part_of_the_step(monkeypatch):
    monkeypatch.setattr("nntrain.training.profiling._SECONDS", 0)
    model = [*WIDE[:3], {"type": "residual", "layers": ["tanh"]}, "dense"]
    timings = profile_step(experiment_of(model=model), 2)
    assert [timing.what for timing in timings] == [
        *("inputs", "dense", "batch_norm + relu", "residual", "sequence", "tanh", "dense"),
        *("cross_entropy", "adam"),
    ]
    assert all(timing.fast for timing in timings)
    assert all(timing.forward and timing.backward for timing in timings if timing.name)
    assert sum(timing.share for timing in timings if "." not in timing.name) == pytest.approx(1)


def test_a_profile_of_diverging_steps_is_refused():
    with pytest.raises(JobError, match="cannot be timed"):
        profile_step(experiment_of(optimizer={"type": "sgd", "lr": 1e30}), 1)
