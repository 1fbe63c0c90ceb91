"""The one image loader, which training and prediction share."""

import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from nntrain.core.errors import InputError, import_extra
from nntrain.core.files import shown
from nntrain.core.machine import SharedSetting, available_cores
from nntrain.core.notices import notices, report_progress
from nntrain.core.types import Array, Shape
from nntrain.core.wording import counted
from nntrain.data.formats.images.depth import (
    PixelRange,
    deep_values,
    full_range,
    is_deep,
    range_of,
    sample_of,
    stretched,
)
from nntrain.data.formats.images.folders import HEIC_ENDINGS

MAX_PIXELS = 250_000_000

_FORMATS = ["JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF"]
_GREY_MODES = ("1", "L", "LA", "I", "F", "I;16", "I;16B", "I;16L")
_IMAGES_PER_JOB = 16
_ERRORS_LISTED = 10
_DARK = 32


class Survey(NamedTuple):
    sizes: Array
    """Each image's upright height and width."""
    grey: bool
    pixel_range: PixelRange | None
    """The range of the images that have more than 8 bits, if any do."""


def decode_all(
    paths: Sequence[Path],
    out: Array,
    done: int = 0,
    total: int | None = None,
    pixel_range: PixelRange | None = None,
) -> None:
    """Fill `out`, which is uint8. For progress, `done` of `total` were read before these."""
    with_pages: list[Path] = []
    other_depth: list[Path] = []

    def decode_some(start: int) -> list[str]:
        errors = []
        for index in range(start, min(start + _IMAGES_PER_JOB, len(paths))):
            try:
                with _opened(paths[index]) as image:
                    # An MPO is a camera's JPEG, whose later frames are only previews.
                    if image.format != "MPO" and getattr(image, "is_animated", False):
                        with_pages.append(paths[index])
                    deep = is_deep(image)
                    plain = _eight_bit(image, paths[index], out.shape[1:], pixel_range)
                    out[index] = _resized(plain, out.shape[1:])
                    if (not deep) if pixel_range else (deep and out[index].max() < _DARK):
                        other_depth.append(paths[index])
            except InputError as error:
                errors.append(str(error))
        return errors

    starts = range(0, len(paths), _IMAGES_PER_JOB)
    errors: list[str] = []
    with _decoders(paths), ThreadPoolExecutor(available_cores()) as pool:
        for start, found in zip(starts, pool.map(decode_some, starts), strict=True):
            errors += found
            read = done + min(start + _IMAGES_PER_JOB, len(paths))
            report_progress("Reading images", read, total or len(paths))
    if len(errors) > _ERRORS_LISTED:
        errors[_ERRORS_LISTED:] = [f"and {len(errors) - _ERRORS_LISTED:,} more"]
    if errors:
        raise InputError("\n".join(errors))
    if with_pages:
        notices.warning(
            f"Only the first page or frame is read of {counted(len(with_pages), 'image')}, such as "
            f"{shown(min(with_pages))}. To use the others, save each as a file."
        )
    if other_depth:
        some = f"{counted(len(other_depth), 'image')}, such as {shown(min(other_depth))},"
        notices.warning(
            f"{some} had 8 bits, but training had more. Brightness may not match: use one depth."
            if pixel_range
            else f"{some} had more than 8 bits, and came out nearly black. Train on such images."
        )


def survey(paths: Sequence[Path]) -> Survey:
    """Only images of more than 8 bits are decoded. For the rest, the header is enough."""
    sizes, grey, samples = [], True, []
    with _decoders(paths):
        for path in paths:
            with suppress(InputError), _opened(path) as image:  # Decoding will name the errors.
                if is_deep(image):
                    samples.append(sample_of(_deep_values(image, path)))
                sideways = _orientation(image) in (5, 6, 7, 8)
                sizes.append(image.size if sideways else image.size[::-1])
                grey = grey and image.mode in _GREY_MODES
    return Survey(np.array(sizes or [(1, 1)]), grey, range_of(samples) if samples else None)


def _eight_bit(
    image: Image.Image, path: Path, shape: Shape, pixel_range: PixelRange | None
) -> Image.Image:
    """The upright image. Pillow would clip a deeper one at 255, which turns most of them white."""
    if image.mode.startswith(("I", "F")) or (pixel_range and is_deep(image)):
        values = _deep_values(image, path)
        pixels = stretched(values, pixel_range or full_range(values, image.mode == "F"))
        plain = Image.fromarray(pixels)
        plain.getexif()[ExifTags.Base.Orientation] = _orientation(image)
        image = plain
    # A JPEG can be decoded at down to an eighth of its size, for a fraction of the work.
    image.draft(None, (2 * max(shape[:2]),) * 2)
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _deep_values(image: Image.Image, path: Path) -> Array:
    with _opened(path) as again:
        return deep_values(image, again)


def _orientation(image: Image.Image) -> int:
    """Pillow turns a TIFF upright by itself."""
    return 1 if image.format == "TIFF" else int(image.getexif().get(ExifTags.Base.Orientation, 1))


def _resized(plain: Image.Image, shape: Shape) -> Array:
    height, width, channels = shape
    if plain.has_transparency_data:
        plain = Image.alpha_composite(Image.new("RGBA", plain.size, "white"), plain.convert("RGBA"))
    plain = plain.convert("L" if channels == 1 else "RGB")
    return np.asarray(plain.resize((width, height), reducing_gap=3)).reshape(shape)


@contextmanager
def _decoders(paths: Sequence[Path]) -> Iterator[None]:
    heic = next((path for path in paths if path.suffix.lower() in HEIC_ENDINGS), None)
    if heic is not None and "HEIF" not in _FORMATS:
        import_extra("pillow_heif", "heic", f"Reading {shown(heic)}").register_heif_opener()
        _FORMATS.append("HEIF")
    with _while_decoding:
        yield


@contextmanager
def _pillow_settings() -> Iterator[None]:
    """`_opened` has a limit of its own, in place of Pillow's lower one."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
    try:
        with warnings.catch_warnings(action="ignore"):  # Pillow warns of odd metadata.
            yield
    finally:
        Image.MAX_IMAGE_PIXELS = limit


_while_decoding = SharedSetting(_pillow_settings)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        # Given a path, Pillow maps a raw TIFF from disk, and garbles it if it lies on its side.
        with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        limit = f"{MAX_PIXELS // 10**6} megapixels"
        raise InputError(f"{shown(path)}: is past the limit of {limit}. Shrink it.") from error
    except Exception as error:  # Decoders raise errors of many kinds on damaged files.
        raise InputError(
            f"{shown(path)}: cannot be read as an image. Replace or remove it."
        ) from error
