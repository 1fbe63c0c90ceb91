"""The one image loader, which training and prediction share."""

import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from nntrain.core.errors import InputError, import_extra
from nntrain.core.files import shown
from nntrain.core.machine import SharedSetting, available_cores
from nntrain.core.notices import notices, report_progress
from nntrain.core.types import Array, Shape
from nntrain.core.wording import counted
from nntrain.data.formats.images.folders import HEIC_ENDINGS

MAX_PIXELS = 250_000_000

_FORMATS = ["JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF"]
_GREY_MODES = ("1", "L", "LA", "I", "F", "I;16", "I;16B", "I;16L")
_IMAGES_PER_JOB = 16
_ERRORS_LISTED = 10


def decode_all(paths: Sequence[Path], out: Array, done: int = 0, total: int | None = None) -> None:
    """Fill `out`, which is uint8. For progress, `done` of `total` were read before these."""

    with_pages: list[Path] = []

    def decode_some(start: int) -> list[str]:
        errors = []
        for index in range(start, min(start + _IMAGES_PER_JOB, len(paths))):
            try:
                with _opened(paths[index]) as image:
                    # An MPO is a camera's JPEG, whose later frames are only previews.
                    if image.format != "MPO" and getattr(image, "is_animated", False):
                        with_pages.append(paths[index])
                    out[index] = _pixels(image, out.shape[1:])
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


def survey(paths: Sequence[Path]) -> tuple[Array, bool]:
    """Read only the headers, for each image's upright size and for whether all are grey."""
    sizes, grey = [], True
    with _decoders(paths):
        for path in paths:
            with suppress(InputError), _opened(path) as image:  # Decoding will name the errors.
                # For a TIFF, Pillow gives the upright size already.
                orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
                sideways = image.format != "TIFF" and orientation in (5, 6, 7, 8)
                sizes.append(image.size if sideways else image.size[::-1])
                grey = grey and image.mode in _GREY_MODES
    return np.array(sizes or [(1, 1)]), grey


def _pixels(image: Image.Image, shape: Shape) -> Array:
    height, width, channels = shape
    # A JPEG can be decoded at down to an eighth of its size, for a fraction of the work.
    image.draft(None, (2 * max(height, width),) * 2)
    ImageOps.exif_transpose(image, in_place=True)
    plain = _eight_bit(image)
    if plain.has_transparency_data:
        plain = Image.alpha_composite(Image.new("RGBA", plain.size, "white"), plain.convert("RGBA"))
    plain = plain.convert("L" if channels == 1 else "RGB")
    return np.asarray(plain.resize((width, height), reducing_gap=3)).reshape(shape)


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow would clip deeper images at 255, which turns most of them white."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.nan_to_num(np.asarray(image, np.float32))
    ranges = (1, 255, 65535) if image.mode == "F" else (65535,)
    full = next((top for top in ranges if values.max() <= top), 65535)
    return Image.fromarray(np.clip(np.round(values * (255 / full)), 0, 255).astype(np.uint8))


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
