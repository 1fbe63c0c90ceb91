import io

import numpy as np
import pandas as pd
import pytest

import nntrain
from support import fit


def noisy(rows, seed):
    """The noise grows with b, which has no effect on the mean, and it is skewed."""
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-1, 1, (2, rows))
    noise = np.exp(b) * (rng.exponential(size=rows) - 1)
    return pd.DataFrame({"a": a, "b": b, "y": 20 + 6 * a + noise})


def test_intervals_cover_easy_and_hard_rows_alike(cli):
    model, test = nntrain.train(noisy(3000, 0), target="y", out="run"), noisy(6000, 1)
    for level in 0.5, 0.8, 0.95:
        lower, upper = model.predict_interval(test, level)
        inside, is_hard = (lower <= test.y) & (test.y <= upper), test.b > 0
        assert [inside[is_hard].mean(), inside[~is_hard].mean()] == pytest.approx(
            [level] * 2, abs=0.05
        )
        assert np.mean((upper - lower)[is_hard]) > 1.8 * np.mean((upper - lower)[~is_hard])
    test.to_csv("test.csv", index=False)
    found = pd.read_csv(io.StringIO(cli("predict", "run", "test.csv", "--interval", 0.95).out))
    np.testing.assert_allclose([found.lower, found.upper], [lower, upper], rtol=1e-6)
    reported = cli("eval", "run", "test.csv", "--json").json["intervals"][1]
    assert [reported["level"], reported["coverage"]] == pytest.approx(
        [0.95, inside.mean()], abs=1e-3
    )


def test_a_written_stack_with_several_outputs():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 5))
    y = x[:, :2] + rng.normal(size=(4000, 2)) * [0.3, 3]
    lower, upper = fit((x[:2000], y[:2000])).predict_interval(x[2000:], 0.8)
    assert ((lower <= y[2000:]) & (y[2000:] <= upper)).mean(axis=0) == pytest.approx(
        [0.8] * 2, abs=0.07
    )


def test_what_cannot_have_an_interval():
    with pytest.raises(nntrain.InputError, match="target of up to 100 numbers"):
        fit().predict_interval(np.zeros((1, 5)))
    with pytest.raises(nntrain.InputError, match="validation rows"):
        fit(noisy(100, 0), {"target": "y", "validation": 0}).predict_interval(noisy(1, 0))
    model = fit(noisy(100, 0), {"target": "y"})
    for level, message in (80, "between 0 and 1"), (0.99, "Ask for at most 0.875"):
        with pytest.raises(nntrain.InputError, match=message):
            model.predict_interval(noisy(1, 0), level)


def test_rows_of_weight_zero_do_not_widen_intervals():
    frame = noisy(1000, 0).assign(weight=[0, 1] * 500)
    frame.loc[::2, "y"] += 100
    model = fit(frame, {"target": "y", "weight": "weight"}, {"epochs": 40})
    lower, upper = model.predict_interval(noisy(100, 1))
    assert np.mean(upper - lower) < 10
