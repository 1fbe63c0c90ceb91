import numpy as np
import pytest
from sklearn.neural_network._stochastic_optimizers import AdamOptimizer, SGDOptimizer

from nntrain.optimizers import SGD, Adagrad, Adam, AdamW, Optimizer, RMSprop, Slots

DECAYED = 30
RNG = np.random.default_rng(0)
START, AIM = RNG.standard_normal((2, 50))


def gradient(w, step):
    return (w - AIM) * (1 + 0.5 * np.sin(step + np.arange(50)))


def run(optimizer, steps=20, gradient=gradient):
    w, g = START.astype(np.float32), np.zeros(50, np.float32)
    slots = Slots(w, g, tuple(np.zeros_like(w) for _ in optimizer.moments), DECAYED)
    for step in range(1, steps + 1):
        g[...] = gradient(w, step)
        optimizer.step(slots, np.array([step, 1.0]))
    return slots


def textbook(options):
    """The published rules, one line each, in float64."""
    name, w, m, v = options.type_name(), START.copy(), 0, 0
    decay = options.weight_decay * (np.arange(50) < DECAYED)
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
def test_twenty_steps_match_the_textbook(kind, options, extra):
    optimizer = kind(lr=0.01, **options, **extra)
    np.testing.assert_allclose(run(optimizer).weights, textbook(optimizer), atol=3e-6)


@pytest.mark.parametrize(
    ("ours", "peer"),
    [
        (Adam(lr=0.01), lambda w: AdamOptimizer([w], 0.01, epsilon=1e-12)),
        (SGD(momentum=0.9, nesterov=True), lambda w: SGDOptimizer([w], 0.01, momentum=0.9)),
    ],
)
def test_twenty_steps_match_scikit_learn(ours, peer):
    theirs = peer(w := START.copy())
    for step in range(1, 21):
        theirs.update_params([w], [gradient(w, step)])
    np.testing.assert_allclose(run(ours).weights, w, atol=3e-6)


@pytest.mark.parametrize("kind", Optimizer.known().values())
def test_moments_never_become_subnormal(kind):
    fast = {"momentum": 0.9, "beta2": 0.9, "alpha": 0.9}
    optimizer = kind(**{key: value for key, value in fast.items() if key in kind.model_fields})
    for moment in run(optimizer, 900, lambda w, step: step == 1).moments:
        assert not ((moment != 0) & (np.abs(moment) < np.finfo(np.float32).tiny)).any()


@pytest.mark.parametrize("kind", Optimizer.known().values())
def test_nan_is_never_flushed(kind):
    assert np.isnan(run(kind(), 1, lambda w, step: np.nan).weights).all()
