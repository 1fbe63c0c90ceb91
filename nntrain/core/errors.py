"""The errors that users see."""

import importlib
from types import ModuleType

Key = tuple[str | int, ...]
"""The way to one value in a config, such as ("model", 3, "units")."""


class InputError(ValueError):
    """Bad usage, config, data or model file. The message gives the place, cause and fix."""


class SettingError(InputError):
    """An error that is one setting's fault. Whoever holds the config adds the file and line."""

    def __init__(self, message: str, key: Key = ()) -> None:
        super().__init__(message, key)
        self.message = message
        self.key = key

    def __str__(self) -> str:
        return f"{spell_key(self.key)} {self.message}".strip()

    def under(self, *parents: str | int) -> SettingError:
        return SettingError(self.message, (*parents, *self.key))


class JobError(RuntimeError):
    """The input was sound, but the job failed."""


class PluginError(JobError):
    """A user's layer or loss raised an error. The message gives its file and line."""


class Interrupted(KeyboardInterrupt):
    """The job was asked to stop, and saved its work. The message says how to go on."""


class Problems:
    """Collects the input errors of several `with` blocks, so that all can be reported at once."""

    LIMIT = 20

    def __init__(self) -> None:
        self.found: list[InputError] = []

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if isinstance(error, InputError):
            self.add(error)
        return isinstance(error, InputError)

    def add(self, error: InputError) -> None:
        self.found.append(error)
        if len(self.found) >= self.LIMIT:
            raise InputError("\n".join([*map(str, self.found), "There may be more."]))

    def raise_any(self) -> None:
        if self.found:
            raise InputError("\n".join(map(str, self.found)))


def spell_key(key: Key) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in key)
    return "".join(steps).removeprefix(".")


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the {extra} extra. In nntrain's source folder, run: "
            f'pip install ".[{extra}]"'
        ) from error
