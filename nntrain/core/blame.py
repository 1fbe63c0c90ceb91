"""Tracing an error to the line of a user's code that caused it."""

import inspect
import sys
import traceback
from bdb import BdbQuit
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager

from nntrain.core.errors import InputError, PluginError
from nntrain.core.options import Choice


@contextmanager
def blaming(choice: Choice, method: str) -> Iterator[None]:
    """Give an error in a method of a user's class its file and line."""
    try:
        yield
    except PluginError, MemoryError:
        raise
    except BdbQuit:  # The user has left the debugger, and means to stop.
        raise KeyboardInterrupt from None
    except (Exception, SystemExit) as error:
        if choice.is_built_in():
            raise
        kind = type(choice)
        message = blame(error, own_modules(kind).__contains__)
        if message is None and isinstance(error, InputError):
            raise  # A built-in parent has refused the data, in its own words.
        raise PluginError(message or _blame_class(kind, method, error)) from error


def blame(error: BaseException, is_plugin: Callable[[str], bool]) -> str | None:
    """Say where `error` was raised, if it passed through a module that `is_plugin` accepts."""
    if (found := raised_at(error, is_plugin)) is None:
        return None
    place, function = found
    return f"{place}: {function} raised {_spell(error)}"


def raised_at(error: BaseException, is_plugin: Callable[[str], bool]) -> tuple[str, str] | None:
    """The file and line, and the function, of the innermost call in such a module."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_plugin(frame.f_globals.get("__name__", "")):
            return f"{frame.f_code.co_filename}:{line}", frame.f_code.co_qualname
    return None


def own_modules(kind: type[Choice]) -> Container[str]:
    """The modules in which the user wrote this class and its parents."""
    parents = (parent for parent in kind.__mro__ if issubclass(parent, Choice))
    return {parent.__module__ for parent in parents if not parent.is_built_in()}


def defined_at(kind: type) -> str:
    """The file and line of a class, as far as its source can be found."""
    file = getattr(sys.modules.get(kind.__module__), "__file__", kind.__module__)
    try:
        return f"{file}:{inspect.getsourcelines(kind)[1]}"
    except OSError, TypeError:
        return str(file)


def _blame_class(kind: type[Choice], method: str, error: BaseException) -> str:
    """For an error that arose outside the user's lines, as it does in an inherited method."""
    owner = next((parent for parent in kind.__mro__ if method in vars(parent)), kind)
    if owner is kind:
        return f"{defined_at(kind)}: calling {kind.__name__}.{method} raised {_spell(error)}"
    return (
        f"{defined_at(kind)}: {kind.__name__} inherits {method}, which raised {_spell(error)} "
        f"Give {kind.__name__} a {method} of its own."
    )


def _spell(error: BaseException) -> str:
    cause = str(error).partition("\n")[0].rstrip(". ")
    return f"{type(error).__name__}: {cause}." if cause else f"{type(error).__name__}."
