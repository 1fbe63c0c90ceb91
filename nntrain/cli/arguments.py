"""The options that commands share, and what they become."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from nntrain.config import Document
    from nntrain.config.plugins import Plugins

ENGINE_HELP = "With numpy, each layer runs its own forward and backward, and nothing is compiled."
RUN_HELP = "A run folder, or its model.safetensors."
Plugin = Annotated[
    list[Path] | None, typer.Option(metavar="FILE.py", help="A file of your own layers and losses.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, such as optimizer.lr=3e-4."),
]
ReadingSettings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Say how to read DATA: data.encoding=cp1252."),
]
Target = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="The table's column to predict. Repeat it for several."),
]
Threshold = Annotated[
    str | None,
    typer.Option(
        metavar="P",
        help="In place of the saved one: a probability, f1, recall=0.9 or precision=0.8.",
    ),
]
Ignore = Annotated[list[str] | None, typer.Option(metavar="COL", help="A column to leave out.")]
Threads = Annotated[
    int | None, typer.Option(min=1, max=1024, metavar="N", help="By default, one for each core.")
]
Engine = Annotated[
    Literal["fast", "numpy"],
    typer.Option(help=ENGINE_HELP),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Use the workers of this Dask scheduler.")
]


def plugins_from(paths: list[Path] | None) -> Plugins:
    from nntrain.config.plugins import load_plugins

    return load_plugins(paths or ())


def document_from(
    source: Path,
    settings: list[str] | None,
    target: list[str] | None = None,
    ignore: list[str] | None = None,
) -> Document:
    from nntrain.config.document import Document, parse_setting
    from nntrain.core.errors import InputError
    from nntrain.core.files import MODEL_FILE, shown

    if (source / MODEL_FILE).is_file():
        raise InputError(f"{shown(source)}: is a run. Give its config.yaml, or some data.")
    return Document.of(source, map(parse_setting, settings or ()), target, ignore)


def without_threshold(
    settings: list[str] | None, threshold: str | None
) -> tuple[list[str], str | None]:
    """`--set training.threshold=P` means the same as `--threshold P`."""
    others = []
    for setting in settings or ():
        key, _, value = setting.partition("=")
        if key.strip() == "training.threshold":
            threshold = threshold or value
        else:
            others.append(setting)
    return others, threshold


def reading_from(settings: list[str] | None) -> dict[str, Any]:
    from nntrain.config.document import reading_settings

    return reading_settings(settings or ())
