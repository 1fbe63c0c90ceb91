"""A safetensors file with a description, a format version and a checksum: no pickle, no code."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from nntrain.core.errors import InputError
from nntrain.core.files import replacing, shown
from nntrain.core.types import Array

FORMAT_VERSION = 2

# Everything goes under one key: safetensors orders several at random, and files must repeat.
_KEY = "nntrain"
_LONGEST_IN_HEADER = 10_000_000
"""safetensors limits its header to 100 MB, so a longer description is stored as a tensor."""


def write(path: Path, kind: str, description: Any, tensors: Mapping[str, Array]) -> None:
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    envelope = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "sha256": _checksum(description, tensors),
        "description": description,
    }
    if len(header := json.dumps(envelope)) > _LONGEST_IN_HEADER:
        tensors[_KEY] = np.frombuffer(json.dumps(envelope.pop("description")).encode(), np.uint8)
        header = json.dumps(envelope)
    with replacing(path) as file:
        file.write(safetensors.numpy.save(tensors, {_KEY: header}))


@contextmanager
def reading(
    path: Path, kind: str, migrations: Mapping[int, Callable[[Any], None]] | None = None
) -> Iterator[tuple[Any, dict[str, Array]]]:
    """Give a file's description and tensors. An error in using them is reported as damage.

    `migrations` holds, for each earlier format, the change that makes its description the next's.
    """

    def refusal(cause: str) -> InputError:
        return InputError(f"{shown(path)}: {cause}")

    if not path.is_file():
        raise refusal(f"there is no such {kind} file. Check the path.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            if _KEY not in (file.metadata() or {}):
                raise refusal(f"was not saved by nntrain. Give a run folder or its {kind} file.")
            envelope = json.loads(file.metadata()[_KEY])
            if envelope["format_version"] > FORMAT_VERSION:
                raise refusal(
                    f"has format version {envelope['format_version']}, but this nntrain reads up "
                    f"to {FORMAT_VERSION}. Upgrade nntrain."
                )
            if envelope["kind"] != kind or envelope["format_version"] < 1:
                raise refusal(f"is not a {kind} file. Give the run's folder instead.")
            tensors = {name: file.get_tensor(name) for name in list(file.keys())}
        if _KEY in tensors:
            envelope["description"] = json.loads(tensors.pop(_KEY).tobytes())
        if envelope["sha256"] != _checksum(envelope["description"], tensors):
            raise ValueError("its checksum does not match")
        for version, migrate in sorted((migrations or {}).items()):
            if envelope["format_version"] <= version:
                migrate(envelope["description"])
        yield envelope["description"], tensors
    except InputError:
        raise
    except (safetensors.SafetensorError, *_SIGNS_OF_DAMAGE) as error:
        cause = str(error).partition("\n")[0][:100]
        raise refusal(
            f"is damaged, cut short or not a {kind} file ({cause}). Copy or train it again."
        ) from error


_SIGNS_OF_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OSError)


def prefixed(prefix: str, tensors: Mapping[str, Array]) -> dict[str, Array]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Array]) -> dict[str, Array]:
    start = f"{prefix}/"
    return {name[len(start) :]: value for name, value in tensors.items() if name.startswith(start)}


def _checksum(description: Any, tensors: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(description).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
        digest.update(tensor.reshape(-1).data)
    return digest.hexdigest()
