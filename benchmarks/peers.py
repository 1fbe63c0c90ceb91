"""One peer's whole script for one workload. It prints each epoch's seconds and mean loss.

    python benchmarks/peers.py PEER JOB.json

Each peer is at its best: the data lies in memory as float32, already standardised; PyTorch has
fused Adam and channels-last; JAX scans a whole epoch of a dense stack in one jitted call.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np


def torch_network(stack, shape):
    import torch
    from torch import nn

    class Residual(nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    def convolution(width, filters, kernel, stride, groups, **_):
        return nn.Conv2d(width, filters, kernel, stride, kernel // 2, groups=groups)

    def build(layers, x):
        modules = []
        for layer in layers:
            width = x.shape[1]
            module = {
                "dense": lambda: nn.Linear(width, layer["units"]),  # noqa: B023
                "conv2d": lambda: convolution(width, **layer),  # noqa: B023
                "batch_norm": lambda: (nn.BatchNorm2d if x.ndim == 4 else nn.BatchNorm1d)(width),  # noqa: B023
                "residual": lambda: Residual(*build(layer["layers"], x)),  # noqa: B023
                "dropout": lambda: nn.Dropout(layer["rate"]),  # noqa: B023
                "relu": lambda: nn.ReLU(inplace=True),
                "gelu": nn.GELU,
                "max_pool2d": lambda: nn.MaxPool2d(2),
                "flatten": nn.Flatten,
                "global_avg_pool": lambda: nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
            }[layer["type"]]()
            if isinstance(module, nn.Linear | nn.Conv2d):
                nn.init.kaiming_uniform_(module.weight), nn.init.zeros_(module.bias)
            with torch.no_grad():
                x = module(x)
            modules.append(module)
        return modules

    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    sample = torch.zeros(2, shape[-1], *shape[:-1])
    return nn.Sequential(*build(stack, sample)).to(memory_format=torch.channels_last)


def pytorch(x, y, stack, batch):
    import torch

    network = torch_network(stack, x.shape[1:])
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    x, y = torch.from_numpy(x), torch.from_numpy(y)
    while True:
        losses = []
        for rows in torch.randperm(len(x)).split(batch):
            inputs = x.index_select(0, rows).movedim(-1, 1)
            loss = torch.nn.functional.cross_entropy(network(inputs), y[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        yield np.mean(losses)


def jax_forward(stack, x, param, key):
    """`param(shape, start)` hands out the next parameter."""
    import jax

    for layer in stack:
        kind, width = layer["type"], x.shape[-1]
        if kind == "dense":
            x = x @ param((width, layer["units"])) + param((layer["units"],), 0)
        elif kind == "conv2d":
            size, groups = [layer["kernel"]] * 2, layer["groups"]
            x = jax.lax.conv_general_dilated(
                x,
                param((*size, width // groups, layer["filters"])),
                [layer["stride"]] * 2,
                "SAME",
                dimension_numbers=("NHWC", "HWIO", "NHWC"),
                feature_group_count=groups,
            )
            x += param((layer["filters"],), 0)
        elif kind == "batch_norm":
            x = jax.nn.standardize(x, tuple(range(x.ndim - 1)))
            x = x * param((width,), 1) + param((width,), 0)
        elif kind == "dropout":
            key, own = jax.random.split(key)
            x *= jax.random.bernoulli(own, 1 - layer["rate"], x.shape) / (1 - layer["rate"])
        elif kind == "residual":
            x += jax_forward(layer["layers"], x, param, key)
        elif kind == "max_pool2d":
            x = x.reshape(len(x), x.shape[1] // 2, 2, x.shape[2] // 2, 2, width).max(axis=(2, 4))
        elif kind == "global_avg_pool":
            x = x.mean(axis=(1, 2))
        elif kind == "flatten":
            x = x.reshape(len(x), -1)
        else:
            x = getattr(jax.nn, kind)(x)
    return x


def jax(x, y, stack, batch):
    import jax
    import jax.numpy as jnp

    rng, params = np.random.default_rng(0), []

    def new_param(shape, start=None):
        limit = np.sqrt(6 / np.prod(shape[:-1]))
        values = rng.uniform(-limit, limit, shape) if start is None else np.full(shape, start)
        params.append(values.astype(np.float32))
        return params[-1]

    jax.eval_shape(lambda x: jax_forward(stack, x, new_param, jax.random.key(0)), x[:2])

    def mean_loss(params, x, y, key):
        given = iter(params)
        scores = jax_forward(stack, x, lambda *_: next(given), key)
        return -jnp.take_along_axis(jax.nn.log_softmax(scores), y[:, None], 1).mean()

    def step(state, x, y):
        params, means, squares, t = state
        loss, grads = jax.value_and_grad(mean_loss)(params, x, y, jax.random.key(t))
        means = [0.9 * m + 0.1 * g for m, g in zip(means, grads, strict=True)]
        squares = [0.999 * v + 0.001 * g * g for v, g in zip(squares, grads, strict=True)]
        rate = 1e-3 * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        moved = zip(params, means, squares, strict=True)
        params = [w - rate * m / (jnp.sqrt(v) + 1e-8) for w, m, v in moved]
        return (params, means, squares, t + 1), loss

    def scan(state, x, y, order):
        return jax.lax.scan(lambda state, rows: step(state, x[rows], y[rows]), state, order)

    step_once, scan_epoch = (jax.jit(work, donate_argnums=0) for work in (step, scan))
    zeros = [[jnp.zeros_like(w) for w in params] for _ in range(2)]
    state, data = ([jnp.asarray(w) for w in params], *zeros, jnp.int32(1)), None
    while True:
        order = rng.permutation(len(x))[: len(x) // batch * batch].reshape(-1, batch)
        if x.ndim == 2:
            data = data or (jnp.asarray(x), jnp.asarray(y))
            state, losses = scan_epoch(state, *data, order)
        else:  # Convolutions are far slower inside a scan.
            losses = []
            for rows in order:
                state, loss = step_once(state, x[rows], y[rows])
                losses.append(loss)
        yield np.mean(np.asarray(losses))


def sklearn(x, y, stack, batch):
    from sklearn.neural_network import MLPClassifier

    widths = [layer["units"] for layer in stack[:-1:2]]
    model = MLPClassifier(widths, alpha=0, batch_size=batch, random_state=0)
    while True:
        yield model.partial_fit(x, y, classes=np.arange(10)).loss_


def products(x, y, stack, batch):
    """A dense stack's matrix products and nothing else, with everything warm in the cache."""
    widths = [x.shape[1], *(layer["units"] for layer in stack if layer["type"] == "dense")]
    values = [np.ones((batch, width), np.float32) for width in widths]
    calls = []
    for index, (a, b) in enumerate(zip(values, values[1:], strict=False)):  # noqa: RUF007
        w = a.T @ b
        calls += [(a, w, b.copy()), (a.T, b, w.copy()), *[(b, w.T, a.copy())] * (index > 0)]
    while True:
        for _ in range(len(x) // batch):
            for call in calls:
                np.matmul(*call)
        yield np.nan


def main():
    job = json.loads(Path(sys.argv[2]).read_text())
    with np.load(job["data"]["train"]) as arrays:
        x, y = arrays["x"].astype(np.float32), arrays["y"].astype(np.int64)
    mean, deviation = x[:5000].mean(), x[:5000].std()
    x -= mean
    x /= deviation
    peer = {peer.__name__: peer for peer in (pytorch, jax, sklearn, products)}[sys.argv[1]]
    epochs = peer(x, y, job["model"], job["training"]["batch_size"])
    for _ in range(job["training"]["epochs"]):
        began = time.perf_counter()
        loss = float(next(epochs))
        print(json.dumps({"seconds": time.perf_counter() - began, "train_loss": loss}))


if __name__ == "__main__":
    main()
