"""Forward passes against the textbook formulas."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nntrain import Network
from nntrain.layers import BatchNorm, Dense, Dropout, Layer, LayerNorm

FORMULAS = {
    "relu": lambda x: np.where(x > 0, x, 0),
    "leaky_relu": lambda x: np.where(x > 0, x, 0.01 * x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": lambda x: np.sinh(x) / np.cosh(x),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "selu": lambda x: 1.05070098 * np.where(x > 0, x, 1.67326324 * np.expm1(x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "mish": lambda x: x * np.tanh(np.log1p(np.exp(x))),
    "log_softmax": lambda x: np.log(np.exp(x) / np.exp(x).sum()),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_activation(name):
    x = np.linspace(-12, 12, 97)[None]
    net = Network(Layer.named(name)(), (97,), dtype="float64", engine="numpy")
    np.testing.assert_allclose(net.forward(x), FORMULAS[name](x), atol=1e-6)


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("engine", ["fast", "numpy"])
def test_huge_inputs_stay_finite(name, engine):
    net = Network(Layer.named(name)(), (4,), engine=engine)
    assert np.isfinite(net.forward([[-1e9, -200, 200, 1e9]])).all()
    assert np.isfinite(net.backward(np.ones((1, 4)))).all()


@given(st.sampled_from([(3,), (5, 2), (4, 3, 9)]), st.sampled_from([0, 1e3]))
def test_normalization(shape, mean):
    x = np.random.default_rng(0).normal(mean, 2, (6, *shape)).astype(np.float32)
    for layer, axes in ((BatchNorm(), tuple(range(len(shape)))), (LayerNorm(), -1)):
        exact = x.astype(float) - x.mean(axes, float, keepdims=True)
        exact /= np.sqrt(exact.var(axes, keepdims=True) + 1e-5)
        np.testing.assert_allclose(
            Network(layer, shape).forward(x, training=True), exact, atol=2e-3
        )


def test_running_statistics_are_right_after_one_batch():
    x = np.random.default_rng(0).normal(50, 9, (500, 3))
    net = Network(BatchNorm(), (3,))
    np.testing.assert_allclose(net.forward(x, training=True), net.forward(x), atol=0.01)


def test_dropout_drops_its_rate_independently_and_keeps_the_mean():
    net, ones = Network(Dropout(rate=0.3), (500,)), np.ones((400, 500))
    first, second = (net.forward(ones, training=True) for _ in range(2))
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert (first == 0).mean() == pytest.approx(0.3, abs=0.005)
    for other in (second, np.roll(first, 1, 0), np.roll(first, 1, 1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.01
    np.testing.assert_array_equal(net.forward(ones), ones)


@pytest.mark.parametrize("distribution", ["uniform", "normal"])
@pytest.mark.parametrize(
    ("rule", "variance"), [("he", 2 / 300), ("glorot", 2 / 400), ("lecun", 1 / 300)]
)
def test_initializers(rule, variance, distribution):
    weight = Network(Dense(units=100, init=f"{rule}_{distribution}"), (300,)).params["0.weight"]
    assert weight.var() == pytest.approx(variance, rel=0.03)
