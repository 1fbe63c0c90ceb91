"""One offline HTML page about runs or a study."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nntrain.config.plugins import Plugins
from nntrain.core.errors import import_extra
from nntrain.core.files import write_text
from nntrain.core.types import Engine


class Scoring(NamedTuple):
    """How each run is loaded and scored."""

    plugins: Plugins = ()
    engine: Engine = "fast"
    data: Path | None = None
    """In place of each run's own test or validation rows."""
    reading: Mapping[str, Any] | None = None
    threshold: str | None = None


def write_report(sources: Sequence[Path], out: Path, scoring: Scoring) -> None:
    for module in ("jinja2", "matplotlib"):
        import_extra(module, "report", "A report")
    from nntrain.report.page import render

    write_text(out, render(sources, scoring))
