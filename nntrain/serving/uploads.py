"""Images that come in a request."""

import base64
import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nntrain.core.errors import InputError
from nntrain.core.notices import collecting, notices
from nntrain.core.wording import quoted

Row = dict[str, Any]


def place_of(index: int, column: str) -> str:
    return f"the given data, row {index + 1}: column {quoted(column)}"


@contextmanager
def as_files(rows: list[Row], columns: Collection[str]) -> Iterator[None]:
    """Put each image in a file, whose path takes its place. No path ever comes from a client."""
    if not columns:
        yield
        return
    with tempfile.TemporaryDirectory(prefix="nntrain-") as folder:
        places: dict[str, str] = {}
        for index, row in enumerate(rows):
            for column in (name for name in columns if row[name] not in (None, "")):
                try:
                    content = base64.b64decode(
                        re.sub(r"^data:[^,]*,|\s", "", row[column]), validate=True
                    )
                except (ValueError, TypeError) as error:
                    raise InputError(
                        f"{place_of(index, column)} must be an image file's bytes, in base64."
                    ) from error
                (path := Path(folder, f"{len(places)}.image")).write_bytes(content)
                row[column], places[path.name] = str(path), place_of(index, column)

        def with_places(message: str) -> str:
            return re.sub(
                r"\S*?(\d+\.image)\b", lambda found: places.get(found[1], found[0]), message
            )

        try:
            with collecting() as found:
                yield
        except InputError as error:
            raise InputError(with_places(str(error))) from error
        for notice in found:
            notices.warning(with_places(notice))
