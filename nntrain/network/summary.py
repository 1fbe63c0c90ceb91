"""A stack's shapes, parameters and memory, as plain data."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from nntrain.core.types import Shape
from nntrain.layers.base import Layer, Part
from nntrain.network.head import Head
from nntrain.network.planning import memory_needed, plan_stack
from nntrain.network.substitution import with_twins

Weighted = tuple[Head, Shape, float | None]
"""A variant's stack, its input's shape, and its weight if that is known."""


def stack_summary(variants: Sequence[Weighted], members: int, rows: int) -> dict[str, Any]:
    """The first variant in full, and a line for each. Each has this many `members`."""
    head, shape, _ = variants[0]
    plan, total = plan_stack(head.stack, shape), sum(weight or 0 for *_, weight in variants)
    return {
        "input": list(shape),
        "layers": list(_layer_rows(plan, rows)),
        "parameters": plan.parameter_count(),
        "members": members,
        "loss": head.loss.type_name(),
        "batch_size": rows,
        "variants": [
            {
                "weight": weight and weight / total,
                "stack": ", ".join(map(_in_brief, head.stack)),
                "parameters": plan_stack(head.stack, shape).parameter_count(),
            }
            for head, shape, weight in variants
        ],
    }


def _in_brief(layer: Layer) -> str:
    return f"{layer.type_name()} {getattr(layer, 'units', '')}".strip()


def _layer_rows(block: Part, rows: int, prefix: str = "") -> Iterator[dict[str, Any]]:
    for part in block.plan.parts:
        spec = part.layer.model_dump(mode="json", exclude_defaults=True)
        shown = {key: value for key, value in spec.items() if not _holds_layers(value)}
        inputs = 2 * rows * math.prod(part.input_shape) + 2 * rows * math.prod(part.plan.shape)
        yield {
            "name": prefix + part.name,
            "type": part.layer.type_name(),
            "options": shown,
            "output": list(part.plan.shape),
            "parameters": part.parameter_count(),
            "memory": memory_needed(with_twins(part), rows, copies=2) - 4 * inputs,
        }
        yield from _layer_rows(part, rows, f"{prefix}{part.name}.")


def _holds_layers(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict | list) for item in value)
