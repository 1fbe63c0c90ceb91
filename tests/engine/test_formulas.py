"""Elementwise formulas, compiled from the text that NumPy runs."""

import numpy as np
import pytest

from nntrain import Network
from nntrain.engine.formulas import Formula, UntraceableError
from nntrain.engine.team import Team
from nntrain.layers import Activation, Tanh

EXTREMES = [0, np.inf, -np.inf, np.nan, 1e30, -1e30, 1e-20, -1e-20, -1]
X = np.concatenate([np.linspace(-87, 88, 40_001), np.geomspace(1e-9, 2, 999), EXTREMES])
X = np.concatenate([X, -X[X < 2]]).astype(np.float32)


def compiled(function, x):
    Formula(lambda x: [function(x)], ["x"], ["y"])(Team(), [x, y := np.empty_like(x)])
    return y


@pytest.mark.parametrize("function", [np.exp, np.expm1, np.log, np.log1p, np.tanh])
def test_the_vectorised_functions_follow_numpy(function):
    with np.errstate(all="ignore"):
        exact = function(X.astype(float))
        found = compiled(function, X)
        error = np.abs(found - exact) / (np.abs(exact) * (6e-7 + 1e-7 * np.abs(X)) + 1e-37)
    special = ~np.isfinite(exact)
    np.testing.assert_array_equal(found[special], exact[special])
    assert np.nanmax(error[~special]) < 1
    assert not np.isnan(found[~special]).any()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.where((x > 0) & ~(x >= 2) | (x == -1), x**3, -(x**-2)) + (x < 1) * 2,
        lambda x: np.abs(x) ** 0.5 + np.abs(x) ** 1.7 + 2**x + np.square(x) / 3 - np.sign(x),
        lambda x: np.logaddexp(0, x) + np.minimum(1, x) + x.clip(None, 2) + np.ones_like(x),
        lambda x: np.sin(x) + np.floor(x) + np.reciprocal(x) + np.where(x, 1, 2),
        lambda x: 3,
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_expression_gives_what_numpy_gives(function, dtype):
    x = np.append(np.linspace(-3.1, 3, 100), [-1, np.nan]).astype(dtype)
    with np.errstate(invalid="ignore"):
        expected = function(x)
    np.testing.assert_allclose(compiled(function, x), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x if x > 0 else 0, "np.where is needed"),
        (lambda x: x - np.mean(x), "np.mean"),
        (lambda x: x / x.shape[1], "needs real arrays"),
        (lambda x: x * ((x > 0) + (x > 1)), "booleans"),
        (lambda x: x * ((x > 0) * (x < 3) + (x > 1)), "booleans"),
        (lambda x: np.where(x < 3, x > 0, x > 4) + (x > 1), "booleans"),
        (lambda x: x * np.arange(3), "ndarray"),
        (lambda x: np.add(x, 1, out=x), "in place"),
        (lambda x: x + np.random.default_rng().random(), "same on every call"),
    ],
)
def test_what_is_not_elementwise_is_not_compiled(function, reason):
    with pytest.raises(UntraceableError, match=reason):
        Formula(lambda x: [function(x)], ["x"], ["y"])


def test_other_options_need_no_other_machine_code():
    sources = {Formula(lambda x, a=a: [a * x], ["x"], ["y"]).source for a in (0.1, 0.2)}
    assert len(sources) == 1


class Softsign(Activation):
    def value(self, x):
        return x / (1 + np.abs(x))

    def derivative(self, x, y):
        return 1 / (1 + np.abs(x)) ** 2


class Doubled(Tanh):
    def value(self, x):
        return 2 * np.tanh(x)


class Centred(Softsign):
    def value(self, x):
        return x - x.mean(axis=1, keepdims=True)


@pytest.mark.parametrize(("kind", "fast"), [(Softsign, True), (Doubled, True), (Centred, False)])
def test_an_activation_of_ones_own_runs_as_its_text_says(kind, fast):
    net, x = Network(kind(), (5,)), np.random.default_rng(0).standard_normal((3, 5))
    assert (net.root.children[0].twin is not None) == fast
    for _ in range(12):
        np.testing.assert_allclose(net.forward(x), kind().value(x), atol=1e-6)
