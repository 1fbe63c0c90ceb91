"""The default model for each table in a folder, beside CatBoost and any recorded peers.

    python benchmarks/tables.py FOLDER [--seed N] [--out DIR]

FOLDER holds NAME.train.csv and NAME.test.csv, tasks.json ({NAME: {target, task, ignore}}) and,
optionally, peers.json ({NAME: {PEER: {log_loss or rmse}}}). A table's loss is its test RMSE, or
its log loss + 0.05, which keeps nearly solved tables from ruling the ratios.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.metrics import log_loss, root_mean_squared_error

from nntrain.core.options import fold_name


def loss_of(scores):
    return scores["rmse"] if "rmse" in scores else scores["log_loss"] + 0.05


def nntrain(*arguments):
    command = [sys.executable, "-m", "nntrain", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def options_for(task, seed):
    settings = [f"--set=data.task={task['task']}", f"--set=training.seed={seed}"]
    return ["--target", task["target"], *settings, *(f"--ignore={name}" for name in task["ignore"])]


def run_nntrain(train, test, task, seed, out=None, minutes=0):
    """The time is the whole command's: starting, reading, training and saving."""
    with tempfile.TemporaryDirectory() as scratch:
        run, began = out or scratch, time.perf_counter()
        budget = ["--minutes", minutes] if minutes else []
        nntrain("train", train, *options_for(task, seed), *budget, "--out", run)
        seconds = time.perf_counter() - began
        return loss_of(nntrain("eval", run, test)), seconds


def catboost_frames(train, test, task):
    """All rows' inputs and targets, the columns of words, and how many rows are for training."""
    ignored = {fold_name(name) for name in task["ignore"]}
    frames = [
        pd.read_csv(path, sep=None, engine="python", skipinitialspace=True)
        for path in (train, test)
    ]
    both = pd.concat(frames, ignore_index=True)
    y = both.pop(task["target"])
    x = both[[name for name in both if fold_name(name) not in ignored]]
    words = list(x.select_dtypes(exclude="number"))
    x = x.assign(**{name: x[name].astype(object).fillna("").astype(str) for name in words})
    return x, y, words, len(frames[0])


def run_catboost(train, test, task, seed):
    """The time is `fit` alone."""
    x, y, words, cut = catboost_frames(train, test, task)
    classes = task["task"] == "classification"
    kind = CatBoostClassifier if classes else CatBoostRegressor
    model = kind(cat_features=words, random_seed=seed, verbose=False, allow_writing_files=False)
    began = time.perf_counter()
    model.fit(x[:cut], y[:cut])
    seconds = time.perf_counter() - began
    if classes:
        scores = {
            "log_loss": log_loss(y[cut:], model.predict_proba(x[cut:]), labels=model.classes_)
        }
    else:
        scores = {"rmse": root_mean_squared_error(y[cut:], model.predict(x[cut:]))}
    return loss_of(scores), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="a folder in which to keep the runs")
    options = parser.parse_args()
    tasks = json.loads((options.folder / "tasks.json").read_text())
    recorded = options.folder / "peers.json"
    peers = json.loads(recorded.read_text()) if recorded.exists() else {}
    rows = {}
    for name, task in tasks.items():
        files = [options.folder / f"{name}.{part}.csv" for part in ("train", "test")]
        loss, seconds = run_nntrain(*files, task, options.seed, options.out and options.out / name)
        rival, rival_seconds = run_catboost(*files, task, options.seed)
        rows[name] = {"loss": loss, "seconds": seconds, "catboost seconds": rival_seconds}
        rows[name]["/ catboost"] = loss / rival
        for peer, scores in peers.get(name, {}).items():
            rows[name][f"/ {peer} (recorded)"] = loss / loss_of(scores)
        print(f"{name}: {loss / rival:.3f} of CatBoost's loss", file=sys.stderr)
    table = pd.DataFrame(rows).T
    table.loc["all"] = {
        column: table[column].sum() if "seconds" in column else statistics.geometric_mean(values)
        for column, values in table.drop(columns="loss").items()
    }
    print(table.to_string(float_format="{:.3f}".format, na_rep=""))


if __name__ == "__main__":
    main()
