"""One offline HTML page about runs or a study."""

from collections.abc import Sequence
from pathlib import Path

from nntrain.config.plugins import Plugins
from nntrain.core.errors import import_extra
from nntrain.core.files import write_text
from nntrain.core.types import Engine


def write_report(
    sources: Sequence[Path], out: Path, plugins: Plugins = (), engine: Engine = "fast"
) -> None:
    for module in ("jinja2", "matplotlib"):
        import_extra(module, "report", "A report")
    from nntrain.report.page import render

    write_text(out, render(sources, plugins, engine))
