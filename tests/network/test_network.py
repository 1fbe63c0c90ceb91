import tracemalloc

import numpy as np
import pytest

from nntrain import InputError, Network
from nntrain.layers import Attention, BatchNorm, Dense, Dropout, ReLU, Softmax, Tanh

X, DY = np.random.default_rng(0).standard_normal((2, 6, 4), np.float32)
STACKS = [[Softmax()], [Dense(units=4)], [Dense(units=5), ReLU(), Dense(units=4), Tanh()]]


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("out", ["new", "itself", "strided", "float64"])
def test_out_gives_what_allocation_gives(stack, copy, out):
    plain = Network(stack, (4,))
    y, dx = plain.forward(X), plain.backward(DY)
    net = Network(stack, (4,), copy=copy)
    for run, given, expected in ((net.forward, X.copy(), y), (net.backward, DY.copy(), dx)):
        buffers = {"new": given * 0, "itself": given, "strided": np.empty((4, 6), np.float32).T}
        buffer = buffers.get(out, np.empty((6, 4)))
        assert run(given, out=buffer) is buffer
        np.testing.assert_array_equal(buffer, expected)


@pytest.mark.parametrize("stack", STACKS)
def test_changing_arrays_cannot_corrupt_backward(stack):
    net, x = Network(stack, (4,)), X.copy()
    net.forward(x)
    expected = net.backward(DY), {name: grad.copy() for name, grad in net.grads.items()}
    net.forward(x)[...] = x[...] = 7
    np.testing.assert_equal((net.backward(DY), net.grads), expected)


def test_without_copy_it_keeps_a_reference():
    net = Network(Softmax(), (4,), copy=False)
    net.forward(X)[...] = 0
    assert not net.backward(DY).any()


def test_misuse_is_a_clear_error():
    net = Network(Softmax(), (4,))
    with pytest.raises(InputError, match="Call forward first"):
        net.backward(DY)
    with pytest.raises(InputError, match=r"rows of 4.*shape \(4,\)"):
        net.forward(X[0])
    net.forward(X)
    with pytest.raises(InputError, match=r"\(6, 4\), not \(1, 4\)"):
        net.backward(DY[:1])
    with pytest.raises(InputError, match="out must be"):
        net.forward(X, out=np.empty((6, 4), int))


def test_any_batch_size_from_call_to_call():
    net = Network(STACKS[2], (4,))
    x = np.random.default_rng(1).standard_normal((50, 4))
    expected = Network(STACKS[2], (4,)).forward(x)
    for rows in [3, 50, 1, *range(2, 30), 50]:
        np.testing.assert_allclose(net.forward(x[:rows]), expected[:rows], atol=1e-6)


def test_parameters_lie_aligned_in_one_array():
    net = Network([Dense(units=5), BatchNorm(), Dense(units=3)], (4,))
    assert list(net.params) == ["0.weight", "0.bias", "1.scale", "1.shift", "2.weight", "2.bias"]
    for values in net.params.values():
        assert np.shares_memory(values, net.arena.values)
        assert values.ctypes.data % 64 == 0


def test_a_step_allocates_nothing_large():
    stack = [Dense(units=512), BatchNorm(), ReLU(), Dropout(), Dense(units=512), ReLU()]
    batch = Network(stack, (512,), threads=1).batch(8192, training=True)
    batch.forward(), batch.backward()
    tracemalloc.start()
    batch.forward(), batch.backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < batch.x.nbytes / 10


def test_attentions_memory_grows_in_proportion_to_the_context():
    def memory(steps):
        network = Network(Attention(heads=4, causal=True, dropout=0.1), (steps, 32))
        network.backward(network.forward(np.ones((1, steps, 32)), training=True))
        return sum(array.nbytes for array in network.buffers.arrays.values())

    assert memory(1280) <= 10 * memory(128)
