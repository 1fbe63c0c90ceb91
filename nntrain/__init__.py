"""Train neural networks from a YAML file, a table or a folder of images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nntrain.api import train
    from nntrain.core.errors import InputError, JobError
    from nntrain.model import Model, load
    from nntrain.network import Network

__all__ = ["InputError", "JobError", "Model", "Network", "load", "train"]
__version__ = "0.1.0"

_HOMES = {
    "InputError": "core.errors",
    "JobError": "core.errors",
    "Model": "model",
    "load": "model",
    "Network": "network",
    "train": "api",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `nntrain --help` does not wait for NumPy.
    if name not in _HOMES:
        raise AttributeError(f"module 'nntrain' has no attribute {name!r}")
    return getattr(import_module(f"nntrain.{_HOMES[name]}"), name)
