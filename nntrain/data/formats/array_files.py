"""Reading .npy, .npz and IDX files. Sizes in a header are checked before allocating."""

import io
import math
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from nntrain.core.errors import InputError
from nntrain.core.files import shown
from nntrain.core.machine import memory_limit
from nntrain.core.notices import notices
from nntrain.core.types import Array, Shape
from nntrain.core.wording import listed, spell_bytes
from nntrain.data.formats.archives import open_bytes

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_BLOCK = 1 << 20
_PAD = "Pad short sequences at the end with NaN."


def is_array_file(path: Path) -> bool:
    name = path.name.lower().removesuffix(".gz")
    return name.endswith((".npz", ".npy", ".idx", "ubyte"))


def load_array(given: Any, name: str) -> Array:
    """`given` is a path or an array. `name` says which array to take from a .npz file."""
    if isinstance(given, Path):
        return read_npz(given, name) if given.suffix.lower() == ".npz" else read_array(given)
    return unmasked(given)


def unmasked(given: Any) -> Array:
    """A plain array, in which what a masked array hides is missing: NaN, or None among text."""
    try:
        values = np.asarray(given)
    except ValueError as error:
        raise InputError(f"The given rows differ in length. {_PAD}") from error
    # Looking for the attribute saves importing numpy.ma.
    hidden = getattr(given, "mask", None) if isinstance(given, np.ndarray) else None
    if hidden is None or not hidden.any():
        return values
    filled = values.astype(np.result_type(values, "f4") if values.dtype.kind in "biuf" else object)
    filled[hidden] = None
    return filled


def read_npz(path: Path, name: str) -> Array:
    with _refusing_damage(path), zipfile.ZipFile(path) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        matches = [member for key, member in members.items() if key.lower() == name]
        if len(matches) != 1:
            hint = " For an autoencoder, set data.task: reconstruct." if name == "y" else ""
            raise InputError(
                f'{shown(path)}: needs one array "{name}", but holds {listed(members) or "none"}. '
                f"Save it with numpy.savez(path, x=..., y=...).{hint}"
            )
        if name == "x" and (others := [key for key in members if key.lower() not in ("x", "y")]):
            notices.warning(f"{shown(path)}: only x and y are read, and not {listed(others)}.")
        with archive.open(matches[0]) as file:
            return _read_body(path, file, *_npy_header(path, file))


def read_array(path: Path) -> Array:
    with _refusing_damage(path), open_bytes(path) as file:
        if not path.name.lower().removesuffix(".gz").endswith(".npy"):
            return _read_body(path, file, *_idx_header(file))
        shape, fortran, dtype = _npy_header(path, file)
        if path.suffix.lower() == ".gz" or not math.prod(shape):
            return _read_body(path, file, shape, fortran, dtype)
        if path.stat().st_size != file.tell() + math.prod(shape) * dtype.itemsize:
            raise ValueError("its length does not match its header")
        mapped = np.memmap(path, dtype, "c", file.tell(), shape, "F" if fortran else "C")
        return np.asarray(mapped)


def _npy_header(path: Path, file: IO[bytes]) -> tuple[Shape, bool, np.dtype[np.generic]]:
    head = io.BytesIO(file.read(_BLOCK // 16))
    read = (
        npy.read_array_header_1_0 if npy.read_magic(head) == (1, 0) else npy.read_array_header_2_0
    )
    shape, fortran, dtype = read(head)
    file.seek(head.tell())
    if dtype.hasobject:
        raise InputError(
            f"{shown(path)}: holds pickled Python objects, which are never loaded. "
            f"Save numbers or strings: array.astype(float) or array.astype(str). {_PAD}"
        )
    return shape, fortran, dtype


def _idx_header(file: IO[bytes]) -> tuple[Shape, bool, np.dtype[np.generic]]:
    zeros, code, axes = struct.unpack(">HBB", file.read(4))
    if zeros or code not in _IDX_TYPES or not axes:
        raise ValueError("it does not start as an IDX file does")
    return struct.unpack(f">{axes}I", file.read(4 * axes)), False, np.dtype(_IDX_TYPES[code])


def _read_body(
    path: Path, file: IO[bytes], shape: Shape, fortran: bool, dtype: np.dtype[np.generic]
) -> Array:
    size = math.prod(shape) * dtype.itemsize
    if size > memory_limit():
        raise InputError(
            f"{shown(path)}: declares {spell_bytes(size)} of values, more than this machine's "
            "memory. If the file is not damaged, save it as plain .npy, which is mapped from disk."
        )
    body = bytearray()
    while len(body) <= size and (block := file.read(_BLOCK)):
        body += block
    if len(body) != size:
        raise ValueError("its length does not match its header")
    return np.frombuffer(body, dtype).reshape(shape, order="F" if fortran else "C")


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        cause = str(getattr(error, "strerror", None) or error).partition("\n")[0][:100]
        raise InputError(
            f"{shown(path)}: cannot be read as .npz, .npy or IDX ({cause}). Save or fetch it again."
        ) from error


_SIGNS_OF_DAMAGE = (
    *(OSError, EOFError, ValueError, TypeError, SyntaxError, OverflowError, RuntimeError),
    *(struct.error, zlib.error, zipfile.BadZipFile, tokenize.TokenError),
)
