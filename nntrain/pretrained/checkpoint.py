"""A checkpoint's settings and tensors. Only JSON and safetensors are read, so no code can run."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from nntrain.core.errors import InputError
from nntrain.core.files import shown
from nntrain.core.notices import notices
from nntrain.core.types import Array
from nntrain.core.wording import quoted
from nntrain.pretrained.hub import Files, UnreachableError

_WEIGHTS = "model.safetensors"
_PREFIXES = "bert.", "distilbert.", "roberta.", "vit.", "dinov2.", "resnet.", "transformer."
"""A checkpoint with a head on its network puts one of these before the network's names."""


class Checkpoint:
    def __init__(self, name: str, revision: str | None = None) -> None:
        self.name, self.files = name, Files(name, revision)
        self._settings: dict[str, dict[str, Any]] = {}
        self.config = self._parsed(self.path("config.json"))

    def path(self, file: str) -> Path:
        if (path := self.files.find(file)) is None:
            raise InputError(f"{self.name}: has no {file}. Check the name, or choose another.")
        return path

    def settings(self, file: str) -> dict[str, Any]:
        """The contents of a JSON file that it need not have."""
        if file not in self._settings:
            try:
                path = self.files.find(file)
            except UnreachableError:  # The cache does not always record that there is none.
                notices.warning(f"{self.name}: its {file}, if it has one, cannot be fetched.")
                path = None
            self._settings[file] = {} if path is None else self._parsed(path)
        return self._settings[file]

    def setting(self, key: str) -> Any:
        if key not in self.config:
            raise InputError(f"{self.name}: its config.json lacks {quoted(key)}. Restore it.")
        return self.config[key]

    def require(self, **usual: Any) -> None:
        """Refuse a variant of the family that would be built wrongly."""
        for key, value in usual.items():
            if (found := self.config.get(key, value)) != value:
                raise InputError(
                    f"{self.name}: has {key}: {quoted(found)}, which nntrain cannot build. Choose "
                    "another checkpoint."
                )

    def require_whole(self) -> None:
        """Only the file's header is read."""
        try:
            safetensors.safe_open(path := self.path(_WEIGHTS), "numpy")
        except safetensors.SafetensorError as error:
            raise _damage(path) from error

    def __getitem__(self, name: str) -> Array:
        if name not in self._tensors:
            raise InputError(
                f"{self.name}: its {_WEIGHTS} lacks the tensor {quoted(name)}. Use a whole "
                "checkpoint that matches its config.json."
            )
        stored = self._tensors[name]
        if stored["dtype"] == "BF16":  # NumPy lacks this type, which is half of a float32.
            values = (np.frombuffer(stored["data"], "<u2").astype(np.uint32) << 16).view("f4")
        else:
            values = np.frombuffer(stored["data"], _FLOATS[stored["dtype"]])
        if not np.isfinite(values).all():
            raise InputError(
                f"{self.name}: its tensor {quoted(name)} holds values that are not finite. Use "
                "another checkpoint."
            )
        return values.astype(np.float32, copy=False).reshape(stored["shape"])

    @cached_property
    def checksum(self) -> str:
        with self.path(_WEIGHTS).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @cached_property
    def _tensors(self) -> dict[str, Any]:
        path = self.path(_WEIGHTS)
        try:
            stored = safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
        except safetensors.SafetensorError as error:
            raise _damage(path) from error
        return {_usual_name(name): tensor for name, tensor in stored}

    def _parsed(self, path: Path) -> dict[str, Any]:
        try:
            return {**json.loads(path.read_bytes())}
        except (ValueError, TypeError, RecursionError) as error:
            raise _damage(path) from error


_FLOATS = {"F16": "<f2", "F32": "<f4", "F64": "<f8"}


def _usual_name(name: str) -> str:
    """The first BERT checkpoints call a norm's weight and bias gamma and beta."""
    for prefix in _PREFIXES:
        name = name.removeprefix(prefix)
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")


def _damage(path: Path) -> InputError:
    return InputError(f"{shown(path)}: is damaged or cut short. Delete it, and fetch it again.")
