import functools
import time

import numpy as np
import pytest

from nntrain import Network
from nntrain.engine import primitives
from nntrain.engine.kernels import kernel
from nntrain.engine.tape import Tape, in_python
from nntrain.engine.team import Team
from nntrain.engine.threads import helpers
from nntrain.layers import Dense, Layer, ReLU, Tanh


@kernel
def _note(log, whole, real, single, flag, pair, strided):
    log[0], log[1], log[2], log[3] = whole, real, single, flag
    log[4], log[5], log[6] = pair[0], pair[1], strided[1, 2]


@kernel
def _count_to_three(count):
    if count[0] == 3:
        raise OverflowError
    count[0] += 1


def test_every_kind_of_argument_arrives():
    log, strided = np.zeros(7), np.arange(30.0).reshape(5, 6)[1::2, ::-1]
    tape = Tape(lambda: _note(log, -3, 0.1, np.float32(0.5), True, (2**40, 1.5), strided))
    assert not log.any()
    tape.play()
    assert log.tolist() == [-3, 0.1, 0.5, 1, 2**40, 1.5, 21]


def test_python_runs_in_its_place_each_time():
    value, seen = np.ones(1), []

    def work():
        primitives.add_to(value, value)
        in_python(lambda: seen.append(value[0]))
        Team(2).split(2, lambda thread, _: in_python(seen.append, thread) if thread else None)

    Tape(work).play(3)
    assert seen == [2, 1, 4, 1, 8, 1]


@pytest.mark.parametrize("share", [0, 1])
def test_an_error_in_a_kernel_stops_the_tape_and_is_raised(share):
    counts, later = np.array([[-9], [-9]]), np.zeros(1)
    counts[share] = 0

    def work():
        Team(2).split(2, lambda thread, _: _count_to_three(counts[thread]))
        primitives.add_to(np.ones(1), later)

    with pytest.raises(OverflowError):
        Tape(work).play(10)
    assert later[0] == 3


def test_helpers_leave_when_the_tape_ends_or_fails(monkeypatch):
    watchers, pool = [], helpers("tape")
    submit = pool.submit
    monkeypatch.setattr(pool, "submit", lambda *call: watchers.append(submit(*call)))
    values = np.zeros((3, 4))

    def work():
        Team(3).elementwise(primitives.clear, [values])
        in_python(time.sleep, 0.01)

    Tape(work).play()
    with pytest.raises(ZeroDivisionError):
        Tape(lambda: (work(), in_python(divmod, 1, 0))).play()
    assert [watcher.result(timeout=60) for watcher in watchers] == [None] * 4


def test_a_subclass_that_uses_numpy_is_not_taken_for_its_parent():
    class Doubled(ReLU):
        @functools.wraps(ReLU.forward)
        def forward(self, x, y, own):
            super().forward(x, y, own)
            y *= 2

    net, rng = Network([Doubled(), Tanh()], (3,)), np.random.default_rng(0)
    for _ in range(20):
        x = rng.standard_normal((2, 3), np.float32)
        np.testing.assert_allclose(net.forward(x), np.tanh(2 * x.clip(0)), atol=1e-6)


def test_a_plugin_may_share_products_of_its_own_temporaries():
    class Mixed(Layer):
        def forward(self, x, y, own):
            own.team.matmul(x + 1, np.eye(x.shape[1], dtype=x.dtype)[::-1], y)

        def backward(self, x, y, dy, dx, own):
            dx[...] = dy[:, ::-1]

    net, rng = Network([Dense(units=200), Mixed()], (200,), threads=2), np.random.default_rng(0)
    for _ in range(20):
        x = rng.standard_normal((400, 200), np.float32)
        np.testing.assert_allclose(
            net.forward(x), (x @ net.params["0.weight"] + 1)[:, ::-1], atol=1e-4
        )
