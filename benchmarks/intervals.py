"""The default's intervals on each regression table, beside CatBoost's conformalised quantiles.

    python benchmarks/intervals.py FOLDER [NAME ...]

FOLDER is as for tables.py. CatBoost fits its quantiles on 80% of the training rows, and they are
widened by conformal prediction on the rest. A row is easier or harder by CatBoost's width.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from catboost import CatBoostRegressor
from tables import catboost_frames

import nntrain

LEVELS = 0.8, 0.95


def catboost_bounds(x, y, words, rows):
    """For each level, the bounds of the test rows, which follow the first `rows`."""
    order = np.random.default_rng(0).permutation(rows)
    fit, held = order[: rows * 4 // 5], order[rows * 4 // 5 :]
    alphas = ",".join(f"{(1 + side * level) / 2:.3f}" for level in LEVELS for side in (-1, 1))
    settings = {"cat_features": words, "verbose": 0, "allow_writing_files": False}
    model = CatBoostRegressor(loss_function=f"MultiQuantile:alpha={alphas}", **settings)
    quantiles = model.fit(x.iloc[fit], y[fit]).predict(x).T.reshape(len(LEVELS), 2, -1)
    for level, (lower, upper) in zip(LEVELS, quantiles, strict=True):
        misses = np.maximum(lower - y, y - upper)[held]
        margin = np.quantile(misses, min(1, level * (1 + 1 / len(held))), method="higher")
        yield lower[rows:] - margin, upper[rows:] + margin


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    print(
        "| table | test rows | level | coverage | easier half | harder half "
        "| width / CatBoost's | its coverage |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for name, task in json.loads((arguments.folder / "tasks.json").read_text()).items():
        if task["task"] != "regression" or name not in (arguments.names or [name]):
            continue
        train, test = (arguments.folder / f"{name}.{part}.csv" for part in ("train", "test"))
        model = nntrain.train(train, target=task["target"], ignore=task["ignore"], save=False)
        x, y, words, rows = catboost_frames(train, test, task)
        truth = (y := y.to_numpy(float))[rows:]
        for level, (low, high) in zip(LEVELS, catboost_bounds(x, y, words, rows), strict=True):
            lower, upper = model.predict_interval(test, level)
            inside, is_hard = (
                (lower <= truth) & (truth <= upper),
                high - low > np.median(high - low),
            )
            shares = " | ".join(
                f"{own.mean():.3f}" for own in (inside, inside[~is_hard], inside[is_hard])
            )
            ratio, theirs = (
                np.mean(upper - lower) / np.mean(high - low),
                np.mean((low <= truth) & (truth <= high)),
            )
            print(
                f"| {name} | {len(truth):,} | {level} | {shares} | {ratio:.2f} | {theirs:.3f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
