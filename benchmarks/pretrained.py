"""Hold each family of pretrained networks to transformers or timm, and time it beside them.

    python benchmarks/pretrained.py PYTHON [NAME ...]

PYTHON is the interpreter of another environment, with torch, transformers and timm: transformers
needs an older tokenizers than nntrain does. With --record, the peer's outputs for the tests' tiny
checkpoints are saved instead.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from nntrain import Network
from nntrain.core.machine import thread_count
from nntrain.features.backbone import Backbone
from nntrain.layers import Attention, Conv2d, Dense, Pretrained
from nntrain.pretrained import Blueprint

NAMES = [
    "facebook/dinov2-small",
    "google/vit-base-patch16-224",
    "timm/resnet18.a1_in1k",
    "microsoft/resnet-50",
    "intfloat/e5-small-v2",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "distilbert/distilgpt2",
]
TESTS = Path(__file__).parent.parent / "tests"
TOLERANCE, ROUNDS, OPERATIONS = 1e-3, 5, 1e11


@contextmanager
def peer(python: str, blueprint: Blueprint, x: np.ndarray, batch: int):
    """Yields a function that runs the peer, and returns its seconds and first batch of outputs."""
    config = blueprint.checkpoint.config
    given = config.get("pretrained_cfg") or {
        key.removeprefix("image_"): value
        for key, value in blueprint.checkpoint.settings("preprocessor_config.json").items()
    }
    job = {"name": blueprint.layer.name, "config": config, "threads": thread_count(None)}
    job |= {"batch": batch, "mean": given.get("mean", [0.485, 0.456, 0.406])}
    job |= {"std": given.get("std", [0.229, 0.224, 0.225])}
    # PyTorch is much faster when the C library keeps the memory that it frees.
    keep = dict.fromkeys(["MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"], str(4 * 10**9))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.json").write_text(json.dumps(job))
        np.save(Path(folder, "x.npy"), x)
        command = [python, Path(__file__).with_name("pretrained_peers.py"), folder]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=os.environ | keep, **pipes) as process:

            def run() -> tuple[float, np.ndarray]:
                print(file=process.stdin, flush=True)
                return float(process.stdout.readline()), np.load(Path(folder, "y.npy"))

            yield run


def operations(network: Network) -> int:
    """Those of the matrix products, for one sample. Causal attention needs only half of its own."""
    total = 0
    for _, part, _ in network.plan.walk():
        positions = math.prod(part.plan.shape[:-1])
        if isinstance(part.layer, Dense | Conv2d):
            total += 2 * positions * math.prod(part.plan.params["weight"].shape)
        elif isinstance(part.layer, Attention):
            total += (2 if part.layer.causal else 4) * positions * math.prod(part.plan.shape)
    return total


def timed(work) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def compare(python: str, name: str) -> bool:
    blueprint, rng = Blueprint(Pretrained(name=name)), np.random.default_rng(0)
    takes = blueprint.family.takes
    shape, batch = {"images": ((224, 224, 3), 8), "text": ((32,), 32), "language": ((128,), 4)}[
        takes
    ]
    layer, weights = blueprint.built(shape)
    if takes == "language":
        network = Network(layer, shape, copy=False, weights=weights)

        def own(x: np.ndarray) -> np.ndarray:
            """The first batch comes last, as its outputs are the ones that are compared."""
            for some in reversed(np.split(x, len(x) // batch)):
                outputs = network.forward(some)
            return outputs

    else:
        network, own = (backbone := Backbone(layer, shape, weights)).network, backbone.encode
    rows = batch * max(2, round(OPERATIONS / operations(network) / batch))
    x = rng.integers(5, 255 if takes == "images" else 20_000, (rows, *shape))
    x = x.astype(np.uint8) if takes == "images" else x
    square = rng.random((2048, 2048), np.float32)
    share = rows * operations(network) / (2 * len(square) ** 3)
    with peer(python, blueprint, x, batch) as run:
        difference = float(np.abs(own(x)[:batch] - run()[1]).max())
        rounds = []
        for _ in range(ROUNDS):
            rounds.append([timed(lambda: own(x)), run()[0], share * timed(lambda: square @ square)])
            time.sleep(0.2)  # BLAS's threads spin for a moment.
    ours, theirs, products = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"| {name} | {difference:.0e} | {rows / ours:.1f} | {rows / theirs:.1f} "
        f"| {theirs / ours:.2f} | {ours / products:.2f} |",
        flush=True,
    )
    return difference <= TOLERANCE


def record(python: str) -> None:
    sys.path.insert(0, str(TESTS))
    from checkpoints import FAMILIES, checkpoint, inputs_for

    outputs = {}
    for family in FAMILIES:
        with tempfile.TemporaryDirectory() as folder:
            blueprint = Blueprint(Pretrained(name=checkpoint(family, folder)))
            with peer(python, blueprint, inputs_for(family), 2) as run:
                outputs[family] = run()[1]
    np.savez(TESTS / "pretrained" / "transformers_outputs.npz", **outputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--record", action="store_true")
    arguments = parser.parse_args()
    if arguments.record:
        record(arguments.python)
        return
    print("| checkpoint | difference | samples/s | the peer's | ratio | time over the products' |")
    print("|---|---|---|---|---|---|")
    agreeing = [compare(arguments.python, name) for name in arguments.names]
    if not all(agreeing):
        sys.exit(f"An output differs from the peer's by more than {TOLERANCE}.")


if __name__ == "__main__":
    main()
