"""Noticing that a built-in layer or loss has been changed, so that its twin must not replace it.

`digests.json` records the source files that the twins were last tested against. After changing one
of them, run the tests, and then record it with: python -m nntrain.engine.edits
"""

import functools
import hashlib
import json
import os
import sys
from pathlib import Path

from nntrain.core.options import Choice

_PACKAGE = Path(__file__).parent.parent
RECORD = Path(__file__).with_name("digests.json")


def is_edited(kind: type[Choice]) -> bool:
    """Whether the built-in code that this class runs differs from what the twins were tested on."""
    built_in = [base for base in kind.__mro__ if issubclass(base, Choice) and base.is_built_in()]
    return any(_is_patched(base) or _module_is_edited(base.__module__) for base in built_in)


def current_digests() -> dict[str, str]:
    files = sorted([*_PACKAGE.glob("layers/[!_]*.py"), _PACKAGE / "losses.py"])
    modules = (".".join(file.relative_to(_PACKAGE.parent).with_suffix("").parts) for file in files)
    return {module: _digest(module) for module in modules}


def _is_patched(kind: type) -> bool:
    """Whether a program has assigned to one of the class's methods, as one may in a notebook."""
    for name, method in vars(kind).items():
        if callable(method) and not name.startswith(("__", "model_")):
            code = getattr(method, "__code__", None)
            if code is None or not code.co_filename.startswith(f"{_PACKAGE}{os.sep}"):
                return True
    return False


@functools.cache
def _module_is_edited(module: str) -> bool:
    """The modules from which it imports count too, as `softmax` does for cross-entropy."""
    recorded = _recorded()
    used = {getattr(value, "__module__", None) for value in vars(sys.modules[module]).values()}
    return any(_digest(name) != recorded[name] for name in recorded if name in used)


@functools.cache
def _recorded() -> dict[str, str]:
    return dict(json.loads(RECORD.read_bytes()))


@functools.cache
def _digest(module: str) -> str:
    # Reading it as text makes the line ends of all systems alike.
    source = _PACKAGE.parent.joinpath(*module.split(".")).with_suffix(".py").read_text("utf-8")
    return hashlib.sha256(source.encode()).hexdigest()[:16]


if __name__ == "__main__":
    RECORD.write_text(json.dumps(current_digests(), indent=2) + "\n", "utf-8")
