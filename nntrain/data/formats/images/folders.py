"""Finding the images in a folder."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nntrain.core.errors import InputError
from nntrain.core.files import shown
from nntrain.core.notices import notices
from nntrain.core.wording import counted

HEIC_ENDINGS = (".heic", ".heif")
_ENDINGS = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".gif",
    *HEIC_ENDINGS,
)
_ROLES = {
    "train": ("train", "training"),
    "validation": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}


def with_layout(data: Mapping[str, Any], root: Path) -> Mapping[str, Any]:
    """The `data` section, with the parts of a `root` that holds train/, val/ and test/."""
    parts = split_folders(root)
    return {**parts, **data, "train": parts["train"]} if parts else data


def split_folders(root: Path) -> dict[str, Path]:
    """The train, validation and test folders in `root`, unless "train" is just a class there."""
    inner = {path.name.lower(): path for path in root.glob("*/") if not _is_hidden(path.name)}
    parts = {role: inner[name] for role, names in _ROLES.items() for name in names if name in inner}
    divided = "train" in parts and (
        len(parts) > 1 or (len(inner) == 1 and any(parts["train"].glob("*/")))
    )
    return parts if divided else {}


def find_images(root: Path, quietly: bool = False) -> list[Path]:
    """Find images at any depth, in an order that does not depend on the file system."""
    if root.is_file():
        return [root]
    images: list[Path] = []
    skipped = 0
    visited = set()
    for folder, subfolders, files in os.walk(root, onerror=_refuse, followlinks=True):
        visited.add(os.path.realpath(folder))
        subfolders.sort()
        for name in list(subfolders):
            if _is_hidden(name) or os.path.realpath(Path(folder, name)) in visited:
                subfolders.remove(name)
                skipped += 1
        names = [name for name in files if name.lower().endswith(_ENDINGS) and not _is_hidden(name)]
        images += (Path(folder, name) for name in sorted(names))
        skipped += len(files) - len(names)
    if skipped and not quietly:
        notices.info(f"{shown(root)}: passed over {counted(skipped, 'hidden or non-image file')}.")
    if not images:
        raise InputError(f"{shown(root)}: holds no images. Add JPEG, PNG, BMP, WebP, TIFF or HEIC.")
    return images


def find_labelled(root: Path) -> tuple[list[Path], list[str]]:
    """The images, and for each the name of its subfolder."""
    depth = len(root.parts)
    found = find_images(root)
    images = [path for path in found if len(path.parts) > depth + 1]
    if not images:
        raise InputError(f"{shown(root)}: has no classes. Put each class's images in a subfolder.")
    if loose := len(found) - len(images):
        notices.warning(
            f"{shown(root)}: left out {counted(loose, 'image')} outside any class folder."
        )
    return images, [as_text(path.parts[depth]) for path in images]


def as_text(path: str | Path) -> str:
    """A file's name need not be valid Unicode, but what is saved and printed must be."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename}: cannot be read ({error.strerror}). Check the folder.")
