"""What a stack will need in memory and threads, known before anything is allocated."""

import math
from collections.abc import Iterable, Iterator

from nntrain.core.errors import Key, SettingError
from nntrain.core.machine import memory_limit
from nntrain.core.types import Shape
from nntrain.core.wording import spell_bytes
from nntrain.layers import Layer
from nntrain.layers.base import Own, Part, Sublayer
from nntrain.layers.sequence import Sequence, plan_branch
from nntrain.network.buffers import buffer_sizes
from nntrain.network.substitution import Node

MAX_LAYERS = 2_000


def plan_stack(layers: Iterable[Layer], input_shape: Shape) -> Part:
    """Errors name layers as a config does: model[3]."""
    stack = tuple(layers)
    if (count := sum(layer.layer_count() for layer in stack)) > MAX_LAYERS:
        raise SettingError(
            f"has {count:,} layers with its repeats, past the limit of {MAX_LAYERS:,}. Use fewer.",
            ("model",),
        )
    return plan_branch("model", stack, input_shape)


def written_parts(block: Part, key: Key = ()) -> Iterator[tuple[Key, Part]]:
    """The layers that the config spells out, inner ones first, each with its place there."""
    for part in block.plan.parts:
        inner = (*key, *_list_key(block), part.key[-1]) if part.key else key
        if part.key or isinstance(part.layer, Sequence):  # Other parts are a layer's own making.
            yield from written_parts(part, inner)
        if part.key:
            yield inner, part


def with_sublayers(block: Part, own: Own) -> Iterator[tuple[Part, Sublayer]]:
    """Each part within `block`, with what runs it. Layers must not be fused."""
    for part, sublayer in zip(block.plan.parts, own.parts, strict=True):
        yield part, sublayer
        yield from with_sublayers(part, sublayer.own)


def _list_key(block: Part) -> Key:
    """Where a block's config holds these layers. The branches of a concat are named by number."""
    if block.key:
        return ("layers",)
    return ("branches", int(block.name)) if block.name.isdecimal() else (block.name,)


def memory_needed(root: Node, rows: int, copies: int, itemsize: int = 4) -> int:
    """Bytes for batches of `rows`, with the parameters held `copies` times."""
    buffers = sum(buffer_sizes(root, rows, 1).values())
    return itemsize * (copies * root.first.parameter_count() + buffers)


def require_memory(needed: int, root: Node, rows: int) -> None:
    if needed <= (limit := memory_limit()):
        return
    largest = max(root.children, key=lambda node: memory_needed(node, rows, copies=4)).first
    raise SettingError(
        f"{largest.layer.type_name()} makes the model too large: it needs {spell_bytes(needed)} "
        f"of memory, and this machine has {spell_bytes(limit)}. Use smaller layers or batches.",
        ("model", int(largest.name)),
    )


def scoring_rows(root: Node) -> int:
    """A batch size for inference: large enough for BLAS, small enough for the cache."""
    shapes = [root.first.input_shape, *(node.output_shape for _, node in root.walk())]
    values = sum(map(math.prod, shapes))
    return max(8, min(2048, 2**21 // values))
