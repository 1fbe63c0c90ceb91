"""What every layer must do."""

import numpy as np
import pytest

import nntrain
from nntrain import Network
from nntrain.engine.tape import Tape
from nntrain.gradcheck import check_layer
from nntrain.layers import Layer
from support import fit, run_exported, sharing_all

EXAMPLES = [
    pytest.param(kind.model_validate(options), shape, id=f"{kind.type_name()}-{number}")
    for kind in Layer.known().values()
    for number, (options, shape) in enumerate(kind.examples())
]
every_layer = pytest.mark.parametrize(("layer", "shape"), EXAMPLES)


def inputs(layer, shape, rows):
    rng = np.random.default_rng(0)
    if layer.index_limit():
        return rng.integers(layer.index_limit(), size=(rows, *shape)).astype(np.float32)
    return rng.standard_normal((rows, *shape), np.float32)


@every_layer
def test_gradient(layer, shape):
    check = check_layer(layer, shape)
    assert check.status == "pass", check.detail


@every_layer
def test_a_short_batch_gives_the_same_rows_in_the_planned_shape(layer, shape):
    net, x = Network(layer, shape), inputs(layer, shape, 9)
    y = net.forward(x)
    dx = net.backward(y)
    assert y.shape == (9, *layer.plan(shape).shape)
    np.testing.assert_allclose(net.forward(x[:1]), y[:1], atol=1e-5)
    np.testing.assert_allclose(net.backward(y[:1]), dx[:1], atol=1e-4)


@every_layer
def test_float32_follows_float64(layer, shape):
    x = inputs(layer, shape, 6)
    single, double = (Network(layer, shape, dtype=dtype) for dtype in ("float32", "float64"))
    y = double.forward(x, training=True)
    np.testing.assert_allclose(single.forward(x, training=True), y, atol=1e-4)
    np.testing.assert_allclose(single.backward(y), double.backward(y), atol=1e-3)


@every_layer
@pytest.mark.parametrize("training", [False, True])
@sharing_all()
def test_a_tape_gives_what_python_gives(layer, shape, training):
    nets = [Network(layer, shape, threads=3) for _ in range(2)]
    direct, played = (net.batch(7, training, needs_dx=True) for net in nets)
    tape = Tape(lambda: (played.forward(), played.backward()))
    for x in inputs(layer, shape, 21).reshape(3, 7, *shape):
        direct.x[...] = played.x[...] = x
        direct.dy[...] = played.dy[...] = np.resize(x, direct.dy.shape)
        direct.forward(), direct.backward()
        tape.play()
        np.testing.assert_array_equal(played.y, direct.y)
        np.testing.assert_array_equal(played.dx, direct.dx)
        np.testing.assert_array_equal(nets[1].arena.gradients, nets[0].arena.gradients)
        np.testing.assert_array_equal(nets[1].arena.values, nets[0].arena.values)


@every_layer
@sharing_all()
def test_shares_give_what_one_thread_gives(layer, shape):
    x, results = inputs(layer, shape, 50), []
    for threads in (1, 3):
        net = Network(layer, shape, threads=threads)
        y = net.forward(x, training=True)
        results.append(np.concatenate([y, net.backward(y), net.arena.gradients], axis=None))
    np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-3)


@every_layer
def test_nan_is_never_hidden(layer, shape):
    if not layer.index_limit():
        assert np.isnan(Network(layer, shape).forward(np.full((2, *shape), np.nan))).any()


@every_layer
def test_it_survives_saving_and_export(layer, shape):
    x = inputs(layer, shape, 30)
    model = fit((x, np.arange(30) % 3), model=[layer, "flatten", "dense"], out="run")
    np.testing.assert_array_equal(nntrain.load("run").predict_proba(x), model.predict_proba(x))
    np.testing.assert_allclose(run_exported(model, {"x": x}), model.predict_proba(x), atol=1e-5)


@every_layer
def test_it_is_documented(layer, shape):
    assert type(layer).__doc__
    assert all(field.description for field in type(layer).model_fields.values())
