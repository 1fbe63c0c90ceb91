"""The stacks that the speed benchmark times, and their data."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

FASHION = Path("/usr/share/datasets/fashion-mnist")
CLASSES = 10


@dataclass(frozen=True)
class Workload:
    shape: tuple
    stack: list
    """As a config writes it, with every layer a mapping."""
    batch: int
    rows: int


def dense(units):
    return {"type": "dense", "units": units}


def conv(filters, kernel=3, stride=1, groups=1):
    options = {"filters": filters, "kernel": kernel, "stride": stride, "groups": groups}
    return {"type": "conv2d", **options}


RELU, GELU, NORM, POOL, FLATTEN, AVERAGE = (
    {"type": name}
    for name in ("relu", "gelu", "batch_norm", "max_pool2d", "flatten", "global_avg_pool")
)
DROPOUT, LAST = {"type": "dropout", "rate": 0.1}, dense(CLASSES)


def mlp(*widths, after=(RELU,)):
    return [*(layer for width in widths for layer in (dense(width), *after)), LAST]


def stage(filters):
    block = [conv(filters), NORM, RELU]
    return [*block, {"type": "residual", "layers": block}, POOL]


def separable(channels, filters):
    return [conv(channels, groups=channels), RELU, conv(filters, kernel=1), RELU, POOL]


def workloads(seed, drawn=4):
    cnn = [conv(32), RELU, POOL, conv(64), RELU, POOL, FLATTEN, *mlp(128)]
    five = [conv(16, kernel=5), RELU, POOL, conv(32, kernel=5), RELU, POOL, FLATTEN, *mlp(128)]
    strided = [layer for filters in (24, 48, 96) for layer in (conv(filters, stride=2), RELU)]
    depthwise = [conv(32), RELU, *separable(32, 64), *separable(64, 64), FLATTEN, LAST]
    found = {
        "tiny": Workload((16,), mlp(64, 64), 32, 16_000),
        "mlp": Workload((784,), mlp(256, 128), 128, 60_000),
        "wide": Workload((784,), mlp(1024, 1024), 512, 20_480),
        "cnn": Workload((28, 28, 1), cnn, 128, 12_800),
        "norm": Workload((784,), mlp(256, 256, after=(NORM, GELU, DROPOUT)), 128, 30_720),
        "residual": Workload((32, 32, 3), [*stage(32), *stage(64), AVERAGE, LAST], 64, 1_920),
        "5x5": Workload((28, 28, 1), five, 64, 12_800),
        "strided": Workload((32, 32, 3), [*strided, FLATTEN, LAST], 64, 12_800),
        "depthwise": Workload((28, 28, 1), depthwise, 64, 3_840),
    }
    rng = np.random.default_rng(seed)
    for low, high in zip(edges := np.geomspace(8, 1024, drawn + 1), edges[1:], strict=False):
        batch = round(math.exp(rng.uniform(math.log(low), math.log(high))))
        inputs, *widths = (int(n) | 1 for n in np.exp(rng.uniform(3, 6.5, rng.integers(2, 5))))
        name = f"{'-'.join(map(str, [inputs, *widths]))}/{batch}"
        found[name] = Workload((inputs,), mlp(*widths), batch, batch * min(1000, 60_000 // batch))
    return found


def make_data(workload, folder=FASHION):
    """Fashion-MNIST, resampled to the workload's shape, as bytes."""
    from nntrain.data.formats.array_files import read_array

    x = read_array(folder / "train-images-idx3-ubyte.gz")[: workload.rows]
    y = read_array(folder / "train-labels-idx1-ubyte.gz")[: workload.rows]
    if len(workload.shape) == 1:
        pixels = np.linspace(0, 783, workload.shape[0] + 2)[1:-1].round().astype(int)
        x = x.reshape(len(x), -1)[:, slice(None) if workload.shape == (784,) else pixels]
    else:
        side, _, channels = workload.shape
        margin = ((0, 0), *[((side - 28) // 2,) * 2] * 2)
        x = np.stack([np.roll(np.pad(x, margin), c, axis=2) for c in range(channels)], axis=-1)
    return np.ascontiguousarray(x), y
