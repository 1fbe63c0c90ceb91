"""Where each head of each attention layer looks, for one sample."""

import numpy as np

from nntrain.core.types import Array
from nntrain.data.reading.text import TextSchema
from nntrain.layers import Attention
from nntrain.model import Model
from nntrain.network.planning import with_sublayers
from nntrain.report import plots

_STEPS, _MAPS = 32, 12
_MOST_WEIGHTS = 1 << 27


def attention_maps(model: Model, x: Array) -> list[dict[str, str]]:
    """`x` holds rows as `Dataset.x` does, of which the first is shown."""
    member = model.members[0]
    parts = {n: p for n, p, _ in member.network.plan.walk() if isinstance(p.layer, Attention)}
    size = sum(np.prod(part.plan.scratch["weights"]) for part in parts.values())
    if not 0 < size <= _MOST_WEIGHTS or x.shape[1:] != model.schema.shape:
        return []
    network = member.network.rebuilt(engine="numpy")  # Only it keeps the weights.
    batch = network.batch(1, training=False)
    member.encoder.fill(x, np.arange(1), batch.x)
    batch.forward()
    tokens = None
    if isinstance(model.schema, TextSchema):
        tokens = list(model.schema.vocabulary.decode(x[0, :_STEPS].tolist()))
    owns = {id(part): inner.own for part, inner in with_sublayers(network.plan, batch.own)}
    maps = []
    for name, part, _ in network.plan.walk():
        if name not in parts:
            continue
        heads = owns[id(part)].weights[0, : max(1, _MAPS // len(parts)), :_STEPS, :_STEPS]
        maps += [(f"Attention in layer {name}, head {i}", head) for i, head in enumerate(heads)]
    return [plots.attention(title, weights, tokens) for title, weights in maps[:_MAPS]]
