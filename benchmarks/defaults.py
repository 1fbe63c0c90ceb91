"""Train on photos or text with no config and an empty feature cache, and score the test data.

    python benchmarks/defaults.py FOLDER NAME.train.csv:TARGET ... [--set KEY=VALUE]

A FOLDER holds train/ and test/, and NAME.test.csv lies beside NAME.train.csv. Run it once before
timing it, so that the encoders are downloaded and the kernels compiled.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def nntrain(cache, *arguments):
    command = [sys.executable, "-m", "nntrain", *map(str, arguments), "--json"]
    env = os.environ | {"NNTRAIN_CACHE": cache}
    return json.loads(subprocess.run(command, env=env, capture_output=True, check=True).stdout)


def gigaflops():
    """Of NumPy's float32 product, by which times on different machines can be compared."""
    square, seconds = np.ones((2048, 2048), np.float32), []
    for _ in range(5):
        began = time.perf_counter()
        square @ square
        seconds.append(time.perf_counter() - began)
    return 2e-9 * len(square) ** 3 / np.median(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    print("| data | test score | `train` | GFLOP/s |\n|---|---|---|---|")
    for data in arguments.data:
        path, _, target = data.partition(":")
        options = [f"--set={setting}" for setting in arguments.set]
        options += ["--target", target] if target else []
        test = [path.replace(".train.", ".test.")] if target else []
        with tempfile.TemporaryDirectory() as scratch:
            run, speed, began = Path(scratch, "run"), gigaflops(), time.perf_counter()
            nntrain(scratch, "train", path, *options, "--out", run)
            seconds = time.perf_counter() - began
            scores = nntrain(scratch, "eval", run, *test)
        score = scores.get("accuracy") or scores["rmse"]
        print(f"| {Path(path).name} | {score:.4f} | {seconds:.1f} s | {speed:.0f} |", flush=True)


if __name__ == "__main__":
    main()
