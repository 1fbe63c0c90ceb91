"""From equal weights: the largest differences from PyTorch's attention, GRU and LSTM.

    python benchmarks/parity.py

Each is a share of the tensor's largest value, in float32, on sequences of unequal length.
"""

import sys

import numpy as np
import torch
from torch.nn.utils import rnn

import nntrain
from nntrain.layers import GRU, LSTM, Attention

ROWS, STEPS, WIDTH, UNITS = 5, 45, 24, 19
LENGTHS = torch.tensor([45, 33, 32, 7, 1])
PADDING = torch.arange(STEPS) >= LENGTHS[:, None]


def attention(params, x, causal):
    ahead = torch.ones(STEPS, STEPS, dtype=bool).triu(1) if causal else None
    weights = {
        "in_proj_weight": params["0.qkv.weight"].T,
        "in_proj_bias": params["0.qkv.bias"],
        "out_proj.weight": params["0.output.weight"].T,
        "out_proj.bias": params["0.output.bias"],
    }
    module = torch.nn.MultiheadAttention(WIDTH, 3, batch_first=True)
    masks = {"key_padding_mask": PADDING, "attn_mask": ahead}
    return torch.func.functional_call(module, weights, (x, x, x), masks)[0] * ~PADDING[..., None]


def recurrent(params, x, kind):
    weights = {}
    for way, suffix in enumerate(("l0", "l0_reverse")):
        own = {name.split(".")[-1]: p for name, p in params.items() if f"both.{way}." in name}
        last = own.get("candidate_bias", torch.zeros(UNITS))
        weights |= {
            f"weight_ih_{suffix}": own["weight"].T,
            f"weight_hh_{suffix}": own["recurrent"].T,
            f"bias_ih_{suffix}": own["bias"],
            f"bias_hh_{suffix}": torch.cat([torch.zeros(len(own["bias"]) - UNITS), last]),
        }
    module = kind(WIDTH, UNITS, batch_first=True, bidirectional=True)
    packed = rnn.pack_padded_sequence(x, LENGTHS, batch_first=True)
    outputs = torch.func.functional_call(module, weights, (packed,))[0]
    return rnn.pad_packed_sequence(outputs, batch_first=True)[0]


def differences(layer, peer, option, engine):
    rng = np.random.default_rng(0)
    network = nntrain.Network(layer, (STEPS, WIDTH), engine=engine, padded=True)
    for values in network.params.values():
        values += rng.normal(0, 0.1, values.shape)
    x = rng.standard_normal((ROWS, STEPS, WIDTH), np.float32)
    y = network.forward(np.where(PADDING[..., None], np.nan, x))
    dx = network.backward(dy := rng.standard_normal(y.shape, np.float32))
    params = {name: torch.tensor(own, requires_grad=True) for name, own in network.params.items()}
    expected = peer(params, x := torch.tensor(x, requires_grad=True), option)
    expected.backward(torch.tensor(dy))
    pairs = [(y, expected.detach()), (dx, x.grad)]
    pairs += [(network.grads[name], own.grad) for name, own in params.items()]
    each = [np.abs(ours - theirs.numpy()).max() / np.abs(ours).max() for ours, theirs in pairs]
    return each[0], each[1], max(each[2:])


def main():
    both = {"units": UNITS, "output": "all", "direction": "both"}
    cases = {
        "attention": (Attention(heads=3), attention, False),
        "causal attention": (Attention(heads=3, causal=True), attention, True),
        "gru": (GRU(**both), recurrent, torch.nn.GRU),
        "lstm": (LSTM(**both), recurrent, torch.nn.LSTM),
    }
    print("| layer | engine | y | dx | parameters' gradients |\n" + "|---" * 5 + "|")
    everything = []
    for name, case in cases.items():
        for engine in ("numpy", "fast"):
            everything += (found := differences(*case, engine))
            print(f"| {name} | {engine} | {' | '.join(f'{own:.0e}' for own in found)} |")
    sys.exit(0 if np.max(everything) < 1e-4 else "They differ.")


if __name__ == "__main__":
    main()
