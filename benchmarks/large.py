"""A large CSV of 50 mixed columns, sorted by class: reading, training and predicting.

    python benchmarks/large.py ROWS [--set KEY=VALUE]... [--no-predict]

ROWS goes in steps of 100,000, from 200,000.
Memory is the peak of the process's private pages, sampled from /proc, so it needs Linux.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

CHUNK_ROWS = 100_000


def chunk(rng, label):
    def pick(values):
        return pa.array(values).take(rng.integers(len(values), size=CHUNK_ROWS))

    columns = {}
    for n in range(25):
        values = rng.normal(0.2 * label, 10.0 ** (n % 3), CHUNK_ROWS).round(4)
        columns[f"real{n}"] = pa.array(values, mask=rng.random(CHUNK_ROWS) < 0.02 * (n % 2))
    columns |= {f"count{n}": rng.poisson(10 ** (n % 4), CHUNK_ROWS) for n in range(10)}
    columns |= {f"word{n}": pick([f"kind {k}" for k in range(2 + n**3)]) for n in range(13)}
    columns |= {f"day{n}": pick(np.arange("2015", "2025", dtype="datetime64[D]")) for n in range(2)}
    return pa.table(columns | {"y": [["no", "yes"][label]] * CHUNK_ROWS})


def measured(folder, *arguments):
    """A command's seconds and megabytes."""
    environment = os.environ | {"NNTRAIN_CACHE": str(folder / "cache")}
    command = [sys.executable, "-m", "nntrain", *arguments]
    began, peak = time.perf_counter(), 0
    process = subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    while process.poll() is None:
        found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = max(peak, int(found[1]) if found else 0)
        time.sleep(0.02)
    if process.returncode:
        sys.exit(process.stderr.read().decode())
    return f"{time.perf_counter() - began:.1f} s, {peak / 1000:.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", type=int)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--no-predict", action="store_true")
    options = parser.parse_args()
    settings = [f"--set={setting}" for setting in options.set]
    rng, chunks = np.random.default_rng(0), options.rows // CHUNK_ROWS
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data, run = folder / "large.csv", folder / "run"
        with pyarrow.csv.CSVWriter(data, chunk(rng, 0).schema) as writer:
            for index in range(chunks):
                writer.write_table(chunk(rng, int(2 * index >= chunks)))
        print(f"{chunks * CHUNK_ROWS:,} rows, {data.stat().st_size / 1e9:.2f} GB", flush=True)
        print(
            "read and encode:", measured(folder, "init", data, "--target=y", *settings), flush=True
        )
        print("train:", measured(folder, "train", data, "--target=y", "--out", run, *settings))
        last = json.loads((run / "history.jsonl").read_text().splitlines()[-1])
        rate, accuracy = options.rows / last["seconds"], last["validation_accuracy"]
        print(f"  epoch {last['epoch']}: {rate:,.0f} rows/s, accuracy {accuracy:.3f}", flush=True)
        if not options.no_predict:
            print(
                "predict:", measured(folder, "predict", run, data, "--out", folder / "out.parquet")
            )


if __name__ == "__main__":
    main()
