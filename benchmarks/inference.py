"""Prediction beside PyTorch's inference mode, from raw rows to probabilities; and one row alone.

python benchmarks/inference.py
"""

import time
from statistics import median

import torch
from peers import torch_network
from workloads import make_data, workloads

import nntrain


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def compare(name, workload):
    x, y = make_data(workload)
    config = {
        "data": {"train": (x[:500], y[:500])},
        "model": workload.stack,
        "training": {"epochs": 1},
    }
    model, network = (
        nntrain.train(config, save=False),
        torch_network(workload.stack, workload.shape).eval(),
    )

    def theirs(batch):
        with torch.inference_mode():
            for rows in torch.from_numpy(x).split(batch):
                network(rows.float().sub_(73).div_(90).movedim(-1, 1)).softmax(1)

    runners = [lambda: model.predict_proba(x), lambda: theirs(64), lambda: theirs(1024)]
    # The pause lets the last runner's threads stop spinning.
    rounds = [[time.sleep(0.2) or seconds(work) for work in runners] for _ in range(10)]
    ours, *peer = map(median, zip(*rounds[1:], strict=True))
    one = median(seconds(lambda: model.predict_proba(x[:1])) for _ in range(500))
    print(
        f"| {name} | {len(x) / ours:,.0f} | {min(peer) / ours:.2f}× | {1e3 * one:.2f} ms |",
        flush=True,
    )


if __name__ == "__main__":
    print("| workload | rows/s | pytorch | one row |\n|---|---|---|---|")
    for name, workload in workloads(0).items():
        compare(name, workload)
