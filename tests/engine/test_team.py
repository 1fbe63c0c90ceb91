import os
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nntrain import Network
from nntrain.data.encoding.scaler import Scaler
from nntrain.engine import primitives
from nntrain.engine.tape import Tape
from nntrain.engine.team import Team
from nntrain.engine.threads import single_threaded_blas
from nntrain.layers import Dense, ReLU
from nntrain.model.model import Member

sizes = st.integers(1, 40) | st.integers(150, 400)
orders = st.sampled_from("CF")


@given(sizes, sizes, sizes, st.sampled_from("fd"), orders, orders, st.integers(2, 5))
def test_shared_products_match_numpy_on_a_tape_and_off_it(m, k, n, dtype, of_a, of_b, threads):
    rng = np.random.default_rng(0)
    a = np.asarray(rng.standard_normal((m, k)), dtype, of_a)
    b = np.asarray(rng.standard_normal((k, n)), dtype, of_b)
    direct, played = np.full((2, m + 2, n), np.nan, dtype)
    with single_threaded_blas():
        Team(threads).matmul(a, b, direct[1:-1])
        Tape(lambda: Team(threads).matmul(a, b, played[1:-1])).play()
    np.testing.assert_allclose(direct[1:-1], a @ b, atol=1e-3 if dtype == "f" else 1e-11)
    assert np.isnan(direct[[0, -1]]).all()
    np.testing.assert_array_equal(played, direct)


def test_the_result_does_not_depend_on_who_takes_a_share(monkeypatch):
    a, b = np.random.default_rng(0).standard_normal((2, 500, 500), np.float32)
    result = np.empty_like(a)
    tape = Tape(lambda: Team(3).matmul(a, b, result))
    with single_threaded_blas():
        with monkeypatch.context() as patch:
            nobody = SimpleNamespace(submit=lambda *_: None)
            patch.setattr("nntrain.engine.threads._helpers", lambda *_: nobody)
            tape.play()
        alone = result.copy()
        for _ in range(50):
            result.fill(np.nan)
            tape.play()
            np.testing.assert_array_equal(result, alone)


@pytest.mark.parametrize(("units", "rows", "shares"), [(64, 32, 1), (100, 64, 1), (512, 512, 8)])
def test_a_small_network_stays_on_one_thread(units, rows, shares):
    net = Network([Dense(units=units), ReLU(), Dense(units=units)], (units,), threads=8)
    assert {step.own.team.shares(rows) for step in net.batch(rows, True).own.parts} == {shares}


def test_inference_on_many_threads_keeps_the_rows_in_order():
    x = np.random.default_rng(0).standard_normal((9000, 60), np.float32)
    net = Network([Dense(units=100), ReLU(), Dense(units=3)], (60,), threads=3)
    member = Member(0, None, Scaler.fit(x, np.arange(9), "raw"), net, 1, 0)
    np.testing.assert_allclose(member.outputs(x, np.arange(9000)), net.forward(x), atol=1e-4)


def test_a_product_may_overwrite_its_factor():
    a, b = np.random.default_rng(0).standard_normal((2, 200, 200), np.float32)
    expected = a @ b
    Team(2).matmul(a, b, a)
    np.testing.assert_allclose(a, expected, atol=1e-4)


@pytest.mark.parametrize(
    "shapes", [[(900, 64), (800, 64), (64, 64)], [(64, 64), (64, 64), (90, 64)]]
)
def test_shapes_that_disagree_are_refused(shapes):
    a, b, out = (np.ones(shape, np.float32) for shape in shapes)
    with pytest.raises(ValueError, match="mismatch"):
        Team(2).matmul(a.T, b, out)


def test_arrays_of_unequal_size_never_reach_a_kernel():
    with pytest.raises(ValueError, match="do not match"):
        Team().elementwise(primitives.copy, [np.ones((4, 3)), np.ones((4, 6))])


def test_results_are_never_written_to_a_copy():
    wide = np.ones((4, 6), np.float32)
    with pytest.raises(ValueError, match="copy"):
        Team().elementwise(primitives.clear, [wide[:, :3]])


def test_a_failure_in_one_block_stops_the_other_threads():
    net, done = Network([Dense(units=1000)], (1000,), threads=2), []

    def work(rows, thread):
        if thread == 0:
            raise KeyboardInterrupt
        done.append(time.sleep(0.01))

    with pytest.raises(KeyboardInterrupt):
        net.in_blocks(2_000_000, work)
    assert len(done) < 1000


def test_threads_do_not_pile_up():
    net, x = Network([Dense(units=100)], (100,), threads=2), np.ones((400, 100), np.float32)
    for _ in range(2000):
        net.forward(x)
    assert sum("nntrain-tape" in t.name for t in threading.enumerate()) <= os.cpu_count()


def test_members_of_different_widths_score_the_same_blocks():
    narrow, wide = (Network([Dense(units=3)], (inputs,)) for inputs in (5, 5000))
    sizes = []
    narrow.in_blocks(9000, lambda rows, thread: sizes.append(rows.stop - rows.start))
    for size in (1, *sizes):
        assert wide.scoring_batch(size, 0).x.shape == (size, 5000)
