"""What `tune` gains on the small tables of a folder like tables.py's, and how its workers scale.

python benchmarks/tuning.py FOLDER [--trials 30]
python benchmarks/tuning.py --scaling [--epochs 500]
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

from tables import loss_of, nntrain, options_for, run_nntrain

MOST_ROWS = 10_000
CONFIG = Path(__file__).parent.parent / "configs" / "mlp.yaml"


def gain(folder, trials):
    ratios = []
    for name, task in json.loads((folder / "tasks.json").read_text()).items():
        train, test = (folder / f"{name}.{part}.csv" for part in ("train", "test"))
        if train.read_bytes().count(b"\n") < MOST_ROWS:
            with tempfile.TemporaryDirectory() as study:
                best = nntrain(
                    "tune", train, *options_for(task, 0), "--trials", trials, "--out", study
                )
                ratios.append(
                    loss_of(nntrain("eval", best["run"], test))
                    / run_nntrain(train, test, task, 0)[0]
                )
            print(f"{name}: {ratios[-1]:.3f} of the default's test loss", flush=True)
    print(f"geometric mean: {statistics.geometric_mean(ratios):.3f}")


def scaling(trials, epochs):
    """What varies has no effect, so that no trial is pruned and all are of one size."""
    search = ["--set=search={training.patience: {low: 1000, high: 9000}}"]
    search.append(f"--set=training.epochs={epochs}")
    for workers in (1, 2):
        with tempfile.TemporaryDirectory() as study:
            began = time.perf_counter()
            options = ["--workers", workers, "--threads", 1, "--trials", trials, "--out", study]
            done = nntrain("tune", CONFIG, *search, *options)["trials"]
            seconds = time.perf_counter() - began
        training = sum(trial["seconds"] for trial in done)
        print(
            f"{workers} workers: {trials / seconds:.2f} trials/s, {training / seconds:.2f} busy; "
            f"overhead {(seconds - training / workers) / trials:.3f} s a trial, with start-up"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--scaling", action="store_true")
    parser.add_argument("--epochs", type=int, default=500, help="in a trial, with --scaling")
    options = parser.parse_args()
    if options.scaling:
        scaling(options.trials, options.epochs)
    else:
        gain(options.folder, options.trials)
