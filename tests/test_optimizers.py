import numpy as np
import pytest
from sklearn.neural_network._stochastic_optimizers import AdamOptimizer, SGDOptimizer

from nntrain.layers import Dense, Layer, Param, Plan
from nntrain.network import Network
from nntrain.optimizers import SGD, Adagrad, Adam, AdamW, Muon, Optimizer, RMSprop, orthogonalized
from nntrain.training.updates import FastUpdate, Update
from support import sharing_all

SIZE, DECAYED = 48, 32
RNG = np.random.default_rng(0)
START, AIM = RNG.standard_normal((2, SIZE))


class Holder(Layer):
    def plan(self, shape):
        return Plan(shape, {"w": Param((DECAYED,), decay=True), "b": Param((SIZE - DECAYED,))})

    forward = backward = lambda *_: None


@pytest.fixture(params=["numpy", "fast"])
def run(request):
    @sharing_all()
    def run(optimizer, steps=20, gradient=gradient, window=0):
        arena = Network(Holder(), (1,)).arena
        arena.values[...] = START
        if request.param == "fast":
            update = FastUpdate(optimizer, arena, window, threads=3)
        else:
            update = Update(optimizer, arena, window)
        for step, settings in enumerate(update.settings(1, np.ones(steps)), start=1):
            update.gradients[...] = gradient(update.weights, step)
            update(settings)
        return update

    return run


def gradient(w, step):
    return (w - AIM) * (1 + 0.5 * np.sin(step + np.arange(SIZE)))


def textbook(options):
    """The published rules, one line each, in float64."""
    name, w, m, v = options.type_name(), START.copy(), 0, 0
    decay = options.weight_decay * (np.arange(SIZE) < DECAYED)
    for t in range(1, 21):
        g = gradient(w, t)
        if options.clip_norm:
            g *= min(1, options.clip_norm / np.linalg.norm(g))
        if name == "adamw":
            w = w - options.lr * decay * w
        else:
            g = g + decay * w
        if name == "sgd":
            m = options.momentum * m + g
            change = g + options.momentum * m if options.nesterov else m
        elif name in ("adam", "adamw"):
            m = options.beta1 * m + (1 - options.beta1) * g
            v = options.beta2 * v + (1 - options.beta2) * g**2
            change = (
                m / (1 - options.beta1**t) / (np.sqrt(v / (1 - options.beta2**t)) + options.eps)
            )
        else:
            v = v + g**2 if name == "adagrad" else options.alpha * v + (1 - options.alpha) * g**2
            change = g / (np.sqrt(v) + options.eps)
        w = w - options.lr * change
    return w


@pytest.mark.parametrize("extra", [{}, {"weight_decay": 0.1}, {"clip_norm": 2.0}])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (SGD, {}),
        (SGD, {"momentum": 0.9}),
        (SGD, {"momentum": 0.9, "nesterov": True}),
        (Adam, {}),
        (AdamW, {"beta2": 0.95, "eps": 1e-3}),
        (RMSprop, {}),
        (Adagrad, {}),
    ],
)
def test_twenty_steps_match_the_textbook(run, kind, options, extra):
    optimizer = kind(lr=0.01, **options, **extra)
    np.testing.assert_allclose(run(optimizer).weights, textbook(optimizer), atol=3e-6)


@pytest.mark.parametrize(
    ("ours", "peer"),
    [
        (Adam(lr=0.01), lambda w: AdamOptimizer([w], 0.01, epsilon=1e-12)),
        (SGD(momentum=0.9, nesterov=True), lambda w: SGDOptimizer([w], 0.01, momentum=0.9)),
    ],
)
def test_twenty_steps_match_scikit_learn(run, ours, peer):
    theirs = peer(w := START.copy())
    for step in range(1, 21):
        theirs.update_params([w], [gradient(w, step)])
    np.testing.assert_allclose(run(ours).weights, w, atol=3e-6)


@pytest.mark.parametrize("kind", Optimizer.known().values())
def test_moments_never_become_subnormal(run, kind):
    fast = {"momentum": 0.9, "beta2": 0.9, "alpha": 0.9}
    optimizer = kind(**{key: value for key, value in fast.items() if key in kind.model_fields})
    for moment in run(optimizer, 900, lambda w, step: step == 1).moments.values():
        assert not ((moment != 0) & (np.abs(moment) < np.finfo(np.float32).tiny)).any()


@pytest.mark.parametrize("kind", Optimizer.known().values())
def test_nan_is_never_flushed(run, kind):
    assert np.isnan(run(kind(), 1, lambda w, step: np.nan).weights).all()


def test_the_moving_average_trails_a_steady_drift_by_its_window(run):
    update = run(SGD(lr=0.01), 600, lambda w, step: -1, window=40)
    np.testing.assert_allclose(update.weights - update.average, 40 * 0.01, rtol=0.05)


@pytest.mark.parametrize("shape", [(12, 40), (40, 12), (16, 16)])
def test_muon_keeps_a_gradients_directions_and_evens_their_sizes(shape):
    u = np.random.default_rng(0).standard_normal(shape)
    left, sizes, right = np.linalg.svd(u, full_matrices=False)
    sizes /= np.linalg.norm(sizes)
    for _ in range(5):
        sizes = 3.4445 * sizes - 4.775 * sizes**3 + 2.0315 * sizes**5
    assert np.allclose(orthogonalized(u), left * sizes @ right)
    assert 0.6 < np.median(sizes) < 1.3


def test_muon_is_the_same_in_both_engines_and_leaves_the_outer_layers_to_adamw():
    def moved(optimizer, kind, *threads):
        arena = Network([Dense(units=units) for units in (20, 70, 9, 3)], (5,)).arena
        update, rng = kind(optimizer, arena, 0, *threads), np.random.default_rng(0)
        for settings in update.settings(1, np.ones(4)):
            update.gradients[...] = rng.standard_normal(update.gradients.shape)
            update(settings)
        return arena.named(arena.values)

    plain, fast = moved(Muon(), Update), moved(Muon(), FastUpdate, 2)
    adamw = moved(AdamW(lr=0.01, beta2=0.95), Update)
    assert all(np.allclose(plain[name], fast[name], atol=1e-4) for name in plain)
    differing = {name for name in plain if not np.allclose(plain[name], adamw[name], atol=1e-6)}
    assert differing == {"1.weight", "2.weight"}
