"""Training speed beside PyTorch, JAX, scikit-learn and the matrix products alone.

    python benchmarks/speed.py [--rounds 3] [--seed 0] [--only NAME]... [--skip PEER]...

All take turns on the same data, stack and batch size, in float32 with Adam, each in a process of
its own. nntrain runs as `nntrain train`, on a terminal, with its display and checkpoints. An
epoch's time is the median of all but the first. Needs Linux, and Debian's dataset-fashion-mnist.
"""

import argparse
import json
import os
import pty
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import numpy as np
from workloads import FASHION, make_data, workloads

PEERS = ("pytorch", "jax", "sklearn", "products")
EPOCHS = {"mlp": 10, "tiny": 10}
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")
}
# Without these, PyTorch spends much of its time handing memory back to the system.
KEEP_MEMORY = dict.fromkeys(["MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"], "4000000000")


def run(who, job, peers="peers.py"):
    """The epochs' records, the whole command's seconds, and its peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "history.jsonl")
        if who == "nntrain":
            command = ["-m", "nntrain", "train", job, "--out", folder]
        else:
            command = [Path(__file__).with_name(peers), who, job]
        screen, terminal = pty.openpty()
        began = time.perf_counter()
        with Path(folder, "stdout").open("w") as out:
            extra = KEEP_MEMORY if who == "pytorch" else {"TERM": "xterm"}
            process = subprocess.Popen(
                [sys.executable, *command], stdout=out, stderr=terminal, env=ENVIRONMENT | extra
            )
        os.close(terminal)
        shown = b""
        with open(screen, "rb", 0) as display, suppress(OSError):  # noqa: PTH123
            while block := display.read(65536):
                shown = shown[-2000:] + block
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            sys.exit(f"{who} failed:\n{shown.decode(errors='replace')}")
        lines = (log if who == "nntrain" else Path(out.name)).read_text().splitlines()
    return [json.loads(line) for line in lines], seconds, usage.ru_maxrss / 1024


def measure(name, workload, options):
    kinds = {layer["type"] for layer in workload.stack}
    able = {"sklearn": kinds == {"dense", "relu"}, "products": "conv2d" not in kinds}
    runners = [
        who for who in ("nntrain", *PEERS) if able.get(who, True) and who not in options.skip
    ]
    with tempfile.TemporaryDirectory() as folder:
        x, y = make_data(workload, options.fashion)
        np.savez(data := Path(folder, "data.npz"), x=x, y=y)
        del x
        training = {"epochs": EPOCHS.get(name, 3), "batch_size": workload.batch}
        job = {"data": {"train": str(data), "validation": 0}, "model": workload.stack}
        (path := Path(folder, "job.yaml")).write_text(json.dumps(job | {"training": training}))
        subprocess.run(
            [sys.executable, "-m", "nntrain", "profile", path], capture_output=True
        )  # Compiles.
        rounds = [{who: run(who, path) for who in runners} for _ in range(options.rounds)]
    return {
        who: {
            "epoch": median(record["seconds"] for one in rounds for record in one[who][0][1:]),
            "command": median(one[who][1] for one in rounds),
            "memory": median(one[who][2] for one in rounds),
            "loss": rounds[0][who][0][-1]["train_loss"],
        }
        for who in runners
    }


def option_parser(doc, peers):
    parser = argparse.ArgumentParser(description=doc.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0, help="for the shapes drawn at random")
    parser.add_argument("--only", action="append", default=[], help="a workload, or `drawn`")
    parser.add_argument("--skip", action="append", default=[], choices=peers)
    return parser


def main():
    parser = option_parser(__doc__, PEERS)
    parser.add_argument("--fashion", type=Path, default=FASHION)
    options = parser.parse_args()
    rest = "command | fastest peer's | MB | pytorch's | last loss | peers'"
    print(f"| workload | epoch | {' | '.join(PEERS)} | {rest} |")
    print("|---" * 12 + "|")
    unequal = []
    for name, workload in workloads(options.seed).items():
        if options.only and ("drawn" if "/" in name else name) not in options.only:
            continue
        results = measure(name, workload, options)
        ours = results.pop("nntrain")
        learners = [result for who, result in results.items() if who != "products"] or [ours]
        losses = [result["loss"] for result in learners]
        cells = [
            name,
            f"{ours['epoch']:.3f} s",
            *(
                f"{results[who]['epoch'] / ours['epoch']:.2f}×" if who in results else ""
                for who in PEERS
            ),
            f"{ours['command']:.1f} s",
            f"{min(result['command'] for result in learners) / ours['command']:.2f}×",
            f"{ours['memory']:.0f}",
            f"{results['pytorch']['memory'] / ours['memory']:.2f}×" if "pytorch" in results else "",
            f"{ours['loss']:.3f}",
            f"{min(losses):.3f} to {max(losses):.3f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
        if not 0.8 * min(losses) <= ours["loss"] <= 1.15 * max(losses):
            unequal.append(name)
    if unequal:
        sys.exit(f"Not all learned equally well on: {', '.join(unequal)}")


if __name__ == "__main__":
    main()
