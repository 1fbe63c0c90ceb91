"""Finding the images in a folder."""

import os
import re
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from nntrain.core.errors import InputError
from nntrain.core.files import shown
from nntrain.core.notices import notices
from nntrain.core.wording import counted, listed

HEIC_ENDINGS = (".heic", ".heif")
ENDINGS = (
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
_MOST_WRAPPERS = 8


def with_layout(data: Mapping[str, Any], root: Path) -> Mapping[str, Any]:
    """The `data` section, with the parts of a `root` that holds train/, val/ and test/."""
    parts = {} if data.get("legacy") else split_folders(root)  # An older run saved its parts.
    return {**parts, **data, "train": parts["train"]} if parts else data


def split_folders(root: Path, classes: Container[str] = ()) -> dict[str, Path]:
    """The train, validation and test folders in `root`, unless those names are just classes."""
    folders = _subfolders(_unwrapped(root, classes))
    for train in sorted(folders, key=lambda path: len(path.name)):
        if (rest := _without_role(train, "train")) is None or train.name in classes:
            continue
        found = {role: _folders_for(role, folders, train, rest) for role in _ROLES}
        if rest:  # Of train_a and train_b, neither may be dropped.
            found["train"] = [path for path in folders if _without_role(path, "train") is not None]
        parts = {role: paths[0] for role, paths in found.items() if paths}
        if len(parts) > 1 and (not rest or _subfolders(train)):
            if twice := next((paths for paths in found.values() if len(paths) > 1), None):
                names = listed(path.name for path in twice)
                raise InputError(f"{shown(root)}: holds {names}, for one purpose. Keep one there.")
            return parts
    return {}


def unused_folders(train: Path) -> list[Path]:
    """The folders beside a training folder, such as train_extra/, that have no role."""
    parts = split_folders(train.parent)
    if parts.get("train") != train:
        return []
    return [path for path in _subfolders(train.parent) if path not in parts.values()]


def _folders_for(role: str, folders: list[Path], train: Path, rest: list[str]) -> list[Path]:
    """Those that are named as `train` is, such as seg_test or plain test for seg_train. Failing
    that, those that have the role in their name and hold the same classes.
    """

    def classes_in(folder: Path) -> set[str]:
        return {path.name for path in _subfolders(_unwrapped(folder, ()))}

    named = [path for path in folders if _without_role(path, role) is not None]
    alike = [path for path in named if _without_role(path, role) in (rest, [])]
    return alike or [path for path in named if classes_in(path) & classes_in(train)]


def _without_role(folder: Path, role: str) -> list[str] | None:
    """The other words of a folder's name, if one of its words is a name for this role."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+|[^\W_]", folder.name)]
    others = [word for word in words if word not in _ROLES[role]]
    return others if len(others) < len(words) else None


def _unwrapped(root: Path, classes: Container[str]) -> Path:
    """Go down through folders that hold just one other, as unzipping leaves them."""
    for _ in range(_MOST_WRAPPERS):
        inner = _subfolders(root)
        if len(inner) != 1 or as_text(inner[0].name) in classes or not _subfolders(inner[0]):
            break
        root = inner[0]
    return root


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*/") if not _is_hidden(path.name))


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
        names = [name for name in files if name.lower().endswith(ENDINGS) and not _is_hidden(name)]
        images += (Path(folder, name) for name in sorted(names))
        skipped += len(files) - len(names)
    if skipped and not quietly:
        notices.info(f"{shown(root)}: passed over {counted(skipped, 'hidden or non-image file')}.")
    if not images:
        raise InputError(f"{shown(root)}: holds no images. Add JPEG, PNG, BMP, WebP, TIFF or HEIC.")
    return images


def find_labelled(root: Path, classes: Container[str] = ()) -> tuple[list[Path], list[str]]:
    """The images, and for each the name of its subfolder. `classes` are those known so far."""
    depth = len(_unwrapped(root, classes).parts)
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
