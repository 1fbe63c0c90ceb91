"""Record AutoGluon's test scores and times in the peers.json of a folder like tables.py's.

    pip install "autogluon.tabular[catboost,lightgbm,xgboost]" torch
    python benchmarks/autogluon_peer.py FOLDER [NAME ...]

Install it in an environment of its own. It has its default preset without the fastai model, and at
most 120 s for a table.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from autogluon.tabular import TabularPredictor


def scores_of(folder, name, task):
    train, test = (
        pd.read_csv(folder / f"{name}.{part}.csv", sep=None, engine="python", skipinitialspace=True)
        for part in ("train", "test")
    )
    ignored = {own.casefold() for own in task["ignore"]}
    train = train[[own for own in train if own.casefold() not in ignored]]
    is_number = task["task"] == "regression"
    metric = "rmse" if is_number else "log_loss"
    with tempfile.TemporaryDirectory() as scratch:
        kind = "regression" if is_number else None
        predictor = TabularPredictor(task["target"], kind, metric, scratch, verbosity=0)
        began = time.perf_counter()
        predictor.fit(train, time_limit=120)
        seconds = time.perf_counter() - began
        (score,) = predictor.evaluate(test, auxiliary_metrics=False).values()
    return {"fit_seconds": round(seconds, 1), metric: -float(score)}


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    tasks, path = json.loads((folder / "tasks.json").read_text()), folder / "peers.json"
    peers = json.loads(path.read_text()) if path.exists() else {}
    for name in sys.argv[2:] or tasks:
        peers.setdefault(name, {})["autogluon"] = scores_of(folder, name, tasks[name])
        path.write_text(json.dumps(peers, indent=2))
