"""One peer's whole script for one language model.

    python benchmarks/language_peers.py PEER JOB.yaml

Training prints each epoch's seconds and mean loss, and generating prints tokens a second. PyTorch
has fused attention and AdamW, oneDNN's LSTM, and a preallocated cache. JAX jits the whole step.
"""

import json
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

TOKENS = 65


class Shape(NamedTuple):
    blocks: int
    heads: int
    """With none, each block is an LSTM."""
    width: int
    context: int
    batch: int


def torch_model(shape):
    import torch
    from torch import nn

    width, attend = shape.width, nn.functional.scaled_dot_product_attention

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
            self.output = nn.Linear(width, width)
            wide, narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
            self.dense = nn.Sequential(nn.LayerNorm(width), wide, nn.GELU(), narrow)
            self.cache = torch.zeros(2, 1, shape.heads, shape.context, width // shape.heads)

        def forward(self, x, position):
            q, k, v = self.qkv(x).view(*x.shape[:2], 3, shape.heads, -1).permute(2, 0, 3, 1, 4)
            if position is not None:
                self.cache[0, :, :, position], self.cache[1, :, :, position] = (
                    k[:, :, 0],
                    v[:, :, 0],
                )
                k, v = self.cache[:, :, :, : position + 1]
            heads = attend(q, k, v, is_causal=position is None)
            x = x + self.output(heads.transpose(1, 2).reshape(x.shape))
            return x + self.dense(x)

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding = nn.Embedding(TOKENS, width)
            self.last = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, TOKENS))
            if shape.heads:
                self.positions = nn.Parameter(torch.zeros(shape.context, width))
                self.blocks = nn.ModuleList(Block() for _ in range(shape.blocks))
            else:
                self.lstm = nn.LSTM(width, width, shape.blocks, batch_first=True)

        def forward(self, tokens, position=None):
            x = self.embedding(tokens)
            if not shape.heads:
                x, self.state = self.lstm(x, self.state if position else None)
                return self.last(x)
            x = x + (self.positions if position is None else self.positions[position])
            for block in self.blocks:
                x = block(x, position)
            return self.last(x)

    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    return Model()


def pytorch(x, y, shape):
    import torch

    model, x, y = torch_model(shape), torch.from_numpy(x), torch.from_numpy(y)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    while True:
        losses = []
        for rows in torch.randperm(len(x)).split(shape.batch):
            loss = torch.nn.functional.cross_entropy(model(x[rows]).flatten(0, 1), y[rows].ravel())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        yield np.mean(losses)


def jax_logits(tokens, shape, param):
    """`param(shape, start)` hands out the next parameter."""
    import jax
    import jax.numpy as jnp

    def dense(x, units):
        y = x.reshape(-1, x.shape[-1]) @ param((x.shape[-1], units)) + param((units,), 0)
        return y.reshape(*x.shape[:-1], units)

    def norm(x):
        return jax.nn.standardize(x) * param(x.shape[-1:], 1) + param(x.shape[-1:], 0)

    def lstm(x):
        recurrent = param((width, 4 * width))

        def step(state, a):
            i, f, g, o = jnp.split(a + state[0] @ recurrent, 4, axis=-1)
            c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        zeros = jnp.zeros((len(x), width))
        return jax.lax.scan(step, (zeros, zeros), dense(x, 4 * width).swapaxes(0, 1))[1].swapaxes(
            0, 1
        )

    width = shape.width
    x = jnp.asarray(param((TOKENS, width)))[tokens]
    if shape.heads:
        x += param((shape.context, width), 0)
    for _ in range(shape.blocks):
        if not shape.heads:
            x = lstm(x)
            continue
        qkv = dense(norm(x), 3 * width).reshape(*x.shape[:2], 3, shape.heads, -1)
        heads = jax.nn.dot_product_attention(*jnp.moveaxis(qkv, 2, 0), is_causal=True)
        x += dense(heads.reshape(x.shape), width)
        x += dense(jax.nn.gelu(dense(norm(x), 4 * width)), width)
    return dense(norm(x), TOKENS)


def jax(x, y, shape):
    import jax
    import jax.numpy as jnp

    rng, params = np.random.default_rng(0), []

    def new_param(size, start=None):
        values = rng.normal(0, size[0] ** -0.5, size) if start is None else np.full(size, start)
        params.append(values.astype(np.float32))
        return params[-1]

    jax.eval_shape(lambda x: jax_logits(x, shape, new_param), x[:2])

    def mean_loss(params, x, y):
        given = iter(params)
        log_p = jax.nn.log_softmax(jax_logits(x, shape, lambda *_: next(given)))
        return -jnp.take_along_axis(log_p, y[..., None], -1).mean()

    def step(state, x, y):
        params, means, squares, t = state
        loss, grads = jax.value_and_grad(mean_loss)(params, x, y)
        means = [0.9 * m + 0.1 * g for m, g in zip(means, grads, strict=True)]
        squares = [0.999 * v + 0.001 * g * g for v, g in zip(squares, grads, strict=True)]
        rate = 1e-3 * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        moved = zip(params, means, squares, strict=True)
        params = [(1 - 1e-5) * w - rate * m / (jnp.sqrt(v) + 1e-8) for w, m, v in moved]
        return (params, means, squares, t + 1), loss

    jitted = jax.jit(step, donate_argnums=0)
    zeros = [[jnp.zeros_like(w) for w in params] for _ in range(2)]
    state = [jnp.asarray(w) for w in params], *zeros, jnp.int32(1)
    while True:
        losses = []
        for rows in rng.permutation(len(x)).reshape(-1, shape.batch):
            state, loss = jitted(state, x[rows], y[rows])
            losses.append(loss)
        yield np.mean(np.asarray(losses))


def products(x, y, shape):
    """The products and nothing else. Those within causal attention are replaced by one of equal
    arithmetic, and an LSTM's are made for all steps at once, so both run at full speed.
    """
    width, rows = shape.width, shape.batch * shape.context
    block = [(width, 4 * width)] * 2
    if shape.heads:
        block = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
        block.append((width, shape.context))
    calls = []
    for inputs, units in [*block * shape.blocks, (width, TOKENS)]:
        a, w, b = (
            np.ones(size, np.float32) for size in ((rows, inputs), (inputs, units), (rows, units))
        )
        calls += [(a, w, b.copy()), (a.T, b, w.copy()), (b, w.T, a.copy())]
    while True:
        for _ in range(len(x) // shape.batch):
            for call in calls:
                np.matmul(*call)
        yield np.nan


def pytorch_generation(job, shape):
    import torch

    model = torch_model(shape).eval()

    @torch.inference_mode()
    def generate():
        token = torch.zeros(1, 1, dtype=torch.long)
        for position in range(shape.context):
            token = torch.multinomial((model(token, position)[0] / 0.8).softmax(-1), 1)
            token.item()

    return generate


def nntrain_generation(job, shape):
    import nntrain

    text = job.with_name("short.txt")
    text.write_text(job.with_name("text.txt").read_text()[: 2 * shape.context + TOKENS])
    model = nntrain.train(job, settings={"data.train": text, "training.epochs": 1}, save=False)
    return lambda: model.generate("0", shape.context)


def main():
    peer, job = globals()[sys.argv[1]], Path(sys.argv[2])
    shape = Shape(*json.loads(job.with_name("shape.json").read_text()))
    if peer in (pytorch_generation, nntrain_generation):
        generate, times = peer(job, shape), []
        while len(times) < 4 or sum(times[1:]) < 1:
            began = time.perf_counter()
            generate()
            times.append(time.perf_counter() - began)
        print(shape.context / median(times[1:]))
        return
    tokens = np.frombuffer(job.with_name("text.txt").read_bytes(), np.uint8).astype(np.int64) - 48
    epochs = peer(*(own.reshape(-1, shape.context) for own in (tokens[:-1], tokens[1:])), shape)
    for _ in range(json.loads(job.read_text())["training"]["epochs"]):
        began = time.perf_counter()
        loss = float(next(epochs))
        print(json.dumps({"seconds": time.perf_counter() - began, "train_loss": loss}))


if __name__ == "__main__":
    main()
