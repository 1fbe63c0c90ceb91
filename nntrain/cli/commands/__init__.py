"""The commands. Each imports what it needs when it runs, so that help and errors come at once."""

from typing import Annotated, Any

import typer

import nntrain
from nntrain.cli.commands import inspecting, making, using

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"nntrain {nntrain.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Train neural networks from a YAML file, a table, a folder of images or a text."""


_COMMANDS: dict[str, Any] = {
    "train": making.train,
    "eval": using.evaluate,
    "predict": using.predict,
    "generate": using.generate,
    "gradcheck": inspecting.gradcheck,
    "init": making.init,
    "tune": making.tune,
    "report": using.report,
    "export": using.export,
    "serve": using.serve,
    "runs": using.runs,
    "summary": inspecting.summary,
    "profile": inspecting.profile,
    "layers": inspecting.layers,
    "schema": inspecting.schema,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(_command)
