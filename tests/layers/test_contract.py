"""What every layer must do."""

import numpy as np
import pytest

import nntrain
from nntrain import Network
from nntrain.gradcheck import check_layer
from nntrain.layers import Layer
from support import fit, run_exported

EXAMPLES = [
    pytest.param(kind.model_validate(options), shape, id=f"{kind.type_name()}-{number}")
    for kind in Layer.known().values()
    for number, (options, shape) in enumerate(kind.examples())
]
every_layer = pytest.mark.parametrize(("layer", "shape"), EXAMPLES)
both_engines = pytest.mark.parametrize("engine", ["fast", "numpy"])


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
@both_engines
def test_a_short_batch_gives_the_same_rows_in_the_planned_shape(layer, shape, engine):
    net, x = Network(layer, shape, engine=engine), inputs(layer, shape, 9)
    y = net.forward(x)
    dx = net.backward(y)
    assert y.shape == (9, *layer.plan(shape).shape)
    np.testing.assert_allclose(net.forward(x[:1]), y[:1], atol=1e-5)
    np.testing.assert_allclose(net.backward(y[:1]), dx[:1], atol=1e-4)


@every_layer
@both_engines
def test_float32_follows_float64(layer, shape, engine):
    x = inputs(layer, shape, 6)
    single, double = (
        Network(layer, shape, dtype=dtype, engine=engine) for dtype in ("float32", "float64")
    )
    y = double.forward(x, training=True)
    np.testing.assert_allclose(single.forward(x, training=True), y, atol=1e-4)
    np.testing.assert_allclose(single.backward(y), double.backward(y), atol=1e-3)


@every_layer
@both_engines
def test_nan_is_never_hidden(layer, shape, engine):
    if not layer.index_limit():
        assert np.isnan(
            Network(layer, shape, engine=engine).forward(np.full((2, *shape), np.nan))
        ).any()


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
