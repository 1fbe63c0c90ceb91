"""How the list of layers, and one layer's reference, look."""

import inspect
from collections.abc import Iterator, Sequence

from rich.console import RenderableType

from nntrain.cli.terminal import table, text
from nntrain.config.reference import options_of, summary_of
from nntrain.layers import Layer


def describe_layers(kinds: Sequence[type[Layer]]) -> RenderableType:
    ordered = sorted(kinds, key=lambda kind: kind.type_name())
    grid = table(
        ["layer", "what it does"], [(kind.type_name(), summary_of(kind)) for kind in ordered], 2
    )
    grid.columns[0].no_wrap = True
    return grid


def describe_layer(kind: type[Layer]) -> Iterator[RenderableType]:
    yield text(kind.type_name(), "bold")
    for prefix, source in (("", kind), ("Backward: ", kind.backward)):
        if source.__doc__:
            for paragraph in inspect.cleandoc(prefix + source.__doc__).split("\n\n"):
                yield text(" ".join(paragraph.split()) + "\n")
    if options := options_of(kind):
        yield table(["option", "takes", "default", "meaning"], options, left=4)
