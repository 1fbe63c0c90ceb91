"""Users' own layers and losses. Only a named file or an installed entry point is ever imported."""

import functools
import hashlib
import inspect
import os
import sys
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from nntrain.core.blame import blame, defined_at
from nntrain.core.errors import InputError
from nntrain.core.files import shown
from nntrain.core.options import Choice
from nntrain.core.wording import listed
from nntrain.layers import Layer
from nntrain.losses import Loss

Plugins = tuple[type[Choice], ...]
PluginSource = str | os.PathLike[str] | type[Choice]

PluginCode = tuple[tuple[str, bytes], ...]
"""Plugin files' names and contents, which workers get in place of a shared disk."""

_MODULE_PREFIX = "nntrain_plugin_"
_code: dict[str, tuple[str, bytes]] = {}
_modules: set[str] = set()
"""The names of the modules that plugins have come from."""


def load_plugins(sources: Iterable[PluginSource] = ()) -> Plugins:
    """The classes that installed packages offer, then those given or defined in given files."""
    found = [
        kind
        for entry in entry_points(group="nntrain.plugins")
        for kind in _defined_in(entry.load())
    ]
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        if isinstance(source, type):
            found.append(source)
            continue
        path = Path(source)
        if not path.is_file():
            raise InputError(f"{shown(path)}: there is no such plugin file. Check the path.")
        found += run_plugin(str(path), path.read_bytes())
    _modules.update(kind.__module__ for kind in found if not kind.is_built_in())
    return tuple(dict.fromkeys(found))


def run_plugin(filename: str, code: bytes) -> Plugins:
    name = _MODULE_PREFIX + hashlib.sha256(code).hexdigest()[:12]
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = filename
    _code[name] = filename, code
    _modules.add(name)
    try:
        exec(compile(code, filename, "exec"), vars(module))
    except SyntaxError as error:
        raise InputError(f"{filename}:{error.lineno}: {error.msg}. Fix the plugin.") from error
    except (Exception, SystemExit) as error:
        raise InputError(f"{blame_plugin(error) or error} Fix the plugin.") from error
    if not (kinds := _defined_in(module)):
        raise InputError(f"{filename}: defines no subclass of Layer or Loss. Add one.")
    return kinds


def shipped(plugins: Plugins) -> PluginCode:
    return tuple(
        dict.fromkeys(_code[kind.__module__] for kind in plugins if kind.__module__ in _code)
    )


@functools.cache
def load_shipped(code: PluginCode) -> Plugins:
    return load_plugins(kind for file in code for kind in run_plugin(*file))


def select_plugins(offered: Plugins, names: Iterable[str], place: str) -> Plugins:
    """Only the plugins that a saved file names: no other may stand in for a built-in."""
    by_name = {kind.type_name(): kind for kind in offered}
    if absent := [name for name in names if name not in by_name]:
        raise InputError(
            f"{place}: needs {listed(absent)} from a plugin. Add --plugin FILE.py or, in Python, "
            "plugins=[...]."
        )
    return tuple(by_name[name] for name in names)


def blame_plugin(error: BaseException) -> str | None:
    """If a plugin's code raised `error`, say where."""
    return blame(error, _modules.__contains__)


def _defined_in(module: ModuleType) -> Plugins:
    kinds = [
        kind
        for name, kind in vars(module).items()
        if isinstance(kind, type) and issubclass(kind, Layer | Loss)
        if not kind.is_built_in() and not name.startswith("_")
    ]
    for kind in kinds:
        if inspect.isabstract(kind) and not kind.__subclasses__():
            missing = " or ".join(sorted(kind.__abstractmethods__))
            raise InputError(f"{defined_at(kind)}: {kind.__name__} has no {missing}. Add it.")
    return tuple(kind for kind in kinds if not inspect.isabstract(kind))
