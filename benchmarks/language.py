"""Language models: training and generating, beside PyTorch, JAX and the matrix products alone.

    python benchmarks/language.py [--rounds 3] [--seed 0] [--only NAME]... [--skip PEER]...

All take turns on the same text, stack and batch size, in float32 with AdamW, each in a process of
its own. nntrain runs as `nntrain train`. An epoch's time is the median of all but the first.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from language_peers import TOKENS, Shape
from speed import ENVIRONMENT, KEEP_MEMORY, option_parser, run

PEERS = ("pytorch", "jax", "products")
EPOCH_PRODUCTS = 3e10


def shapes(seed, drawn=3):
    found = {
        "small": Shape(blocks=4, heads=4, width=128, context=64, batch=12),
        "medium": Shape(blocks=6, heads=6, width=384, context=256, batch=8),
        "lstm": Shape(blocks=2, heads=0, width=256, context=64, batch=32),
    }
    rng = np.random.default_rng(seed)
    for _ in range(drawn):
        blocks, heads, d, context, batch = rng.integers(
            [1, 1, 8, 16, 2], [5, 7, 65, 400, 24]
        ).tolist()
        name = f"{blocks}x{heads}x{d}/{context}/{batch}"
        found[name] = Shape(blocks, heads, heads * d, context, batch)
    return found


def stack(shape):
    width = {"units": shape.width}
    block, first = [{"type": "lstm", "output": "all", **width}], []
    if shape.heads:
        attention = {"type": "attention", "heads": shape.heads, "causal": True}
        dense = [{"type": "dense", "units": 4 * shape.width}, "gelu", {"type": "dense", **width}]
        block = [
            {"type": "residual", "layers": ["layer_norm", *own]} for own in ([attention], dense)
        ]
        first = ["positions"]
    repeat = {"type": "repeat", "times": shape.blocks, "layers": block}
    return [
        {"type": "embedding", **width},
        *first,
        repeat,
        "layer_norm",
        {"type": "dense", "init": "zeros"},
    ]


def make_text(length):
    """Each character is followed by one of four others, so there is something to learn."""
    steps = np.random.default_rng(0).choice([1, 3, 7, 20], length)
    steps[:TOKENS] = 1
    return "".join(map(chr, 48 + np.cumsum(steps) % TOKENS))


def generation_speed(who, job):
    command = [sys.executable, Path(__file__).with_name("language_peers.py"), who, job]
    extra = KEEP_MEMORY if "pytorch" in who else {}
    return float(subprocess.check_output(command, env=ENVIRONMENT | extra))


def measure(shape, options):
    step = shape.batch * shape.context
    tokens = step * max(
        2, min(100, int(EPOCH_PRODUCTS / (12 * shape.blocks * shape.width**2 * step)))
    )
    runners = ["nntrain", *(who for who in PEERS if who not in options.skip)]
    writers = "nntrain_generation", "pytorch_generation"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "text.txt").write_text(make_text(tokens + 1))
        data = {"train": "text.txt", "context": shape.context, "validation": 0}
        job = {"data": data, "model": stack(shape), "optimizer": "adamw"}
        job["training"] = {"epochs": 4, "batch_size": shape.batch}
        (path := Path(folder, "job.yaml")).write_text(json.dumps(job))
        Path(folder, "shape.json").write_text(json.dumps(shape))
        rounds = [
            {who: run(who, path, "language_peers.py")[0] for who in runners}
            | {who: generation_speed(who, path) for who in writers}
            for _ in range(options.rounds)
        ]
    speeds = {
        who: tokens / median(record["seconds"] for one in rounds for record in one[who][1:])
        for who in runners
    }
    losses = [rounds[0][who][-1]["train_loss"] for who in runners if who != "products"]
    return speeds, [median(one[who] for one in rounds) for who in writers], losses


def main():
    options = option_parser(__doc__, PEERS).parse_args()
    print(f"| workload | tokens/s | {' | '.join(PEERS)} | generated/s | pytorch | last losses |")
    print("|---" * 8 + "|")
    for name, shape in shapes(options.seed).items():
        if options.only and ("drawn" if "/" in name else name) not in options.only:
            continue
        speeds, (ours, theirs), losses = measure(shape, options)
        ratios = (
            f"{speeds['nntrain'] / speeds[who]:.2f}×" if who in speeds else "" for who in PEERS
        )
        cells = [
            name,
            f"{speeds['nntrain']:,.0f}",
            *ratios,
            f"{ours:,.0f}",
            f"{ours / theirs:.2f}×",
        ]
        print(
            f"| {' | '.join(cells)} | {', '.join(f'{loss:.2f}' for loss in losses)} |", flush=True
        )


if __name__ == "__main__":
    main()
