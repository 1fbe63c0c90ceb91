import io
import itertools
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nntrain
from nntrain.evaluation import evaluate
from nntrain.evaluation.heat_maps import heat_map
from nntrain.model.reasons import effects
from support import PENGUINS, blobs, fit, reviews

BONUS = {"north": 3.0, "south": -1.0, "west": -2.0}


def known(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-1, 1, (rows, 3)), columns=["a", "b", "unused"])
    frame["region"] = rng.choice(list(BONUS), rows)
    y = 4 * frame.a + 6 * frame.b**2 + frame.region.map(BONUS)
    return frame.assign(y=y + rng.normal(0, 0.2, rows))


def test_known_effects_are_recovered():
    model, rows = nntrain.train(known(2000, 0), target="y", save=False), known(300, 1)
    found = model.explain(rows)
    np.testing.assert_allclose(sum(found.values()), model.predict(rows), atol=1e-5)
    expected = {
        "a": 4 * rows.a,
        "b": 6 * rows.b**2 - 2,
        "region": rows.region.map(BONUS),
        "unused": 0,
    }
    for name, own in expected.items():
        assert np.abs(found[f"effect_{name}"] - own).mean() < (0.05 if name == "unused" else 0.2)
    alone = model.explain(rows[7:8])
    assert alone["effect_a"][0] == pytest.approx(found["effect_a"][7], abs=1e-4)


def test_effects_are_near_the_exact_shapley_values():
    model, (row, _) = fit(), blobs(1, seed=3)
    exact = np.zeros((5, 3))
    for known_columns in map(np.array, itertools.product([False, True], repeat=5)):
        value = model.estimate(np.where(known_columns, row, model.background)).mean(axis=0)
        size = known_columns.sum()
        for column, is_known in enumerate(known_columns):
            exact[column] += (2 * is_known - 1) * value / (5 * math.comb(4, size - is_known))
    np.testing.assert_allclose(effects(model, row, model.background)[1][0], exact, atol=0.04)


@pytest.mark.parametrize("target", ["species", "sex"])
def test_they_add_up_to_the_probability(cli, target):
    cli(
        "train",
        PENGUINS,
        "--target",
        target,
        "--set=data.missing=[NA]",
        "--epochs",
        3,
        "--out",
        "run",
    )
    found = pd.read_csv(io.StringIO(cli("predict", "run", PENGUINS, "--explain").out))
    chances = found.filter(like="probability_")
    task = nntrain.load("run").task
    expected = chances.max(axis=1) if task.positive is None else chances.iloc[:, task.positive]
    np.testing.assert_allclose(
        found.filter(regex="^base|^effect_").sum(axis=1), expected, atol=1e-6
    )


def test_the_words_that_mattered():
    model = nntrain.train(reviews(), target="y", save=False)
    found = model.explain(["The film was very Awful", "the food is great", ""])
    assert [words[:7] for words in found["words_review"]] == ["awful -", "great +", ""]


def test_a_heat_map_finds_what_decides():
    rng = np.random.default_rng(0)
    x, y = rng.integers(60, size=(200, 20, 20), dtype=np.uint8), np.arange(200) % 2
    x[y == 1, :4, -4:] = 255
    model = fit((x, y), model=["flatten", "dense"], optimizer={"lr": 0.002})
    heat = heat_map(evaluate(model, Path(), (x, y)), 1)
    assert np.unravel_index(heat.argmax(), heat.shape) == (0, 4)
    with pytest.raises(nntrain.InputError, match="heat maps"):
        model.explain(x)


def test_the_report_names_each_mistake_and_what_differs(cli):
    frame = known(200, 0).assign(order_id=[f"A-{n}" for n in range(200)])
    frame.loc[3, "y"], frame.loc[40, "y"] = None, 90
    frame.to_csv("t.csv", index=False)
    for run, epochs in ("one", 2), ("two", 3):
        cli("train", "t.csv", "--target", "y", "--epochs", epochs, "--out", run)
    for data in [], ["t.csv"]:
        cli("report", "one", "two", *data)
        page = Path("report.html").read_text("utf-8")
        assert "<td>t.csv:42</td><td>A-40</td>" in page
        assert "<td>training.epochs</td><td>2</td><td>3</td>" in page
        assert "training.seed</td>" not in page
        assert 'alt="region"' in page
