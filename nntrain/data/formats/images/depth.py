"""Images of more than 8 bits. Most use a small part of their range, so it is stretched."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from nntrain.core.types import Array

PixelRange = tuple[float, float]
"""The values that become black and white."""

_OUTLYING = 0.002
_SAMPLED_VALUES = 4096
_FEWEST_LEVELS = 8
_OTHER_BYTE = {"16B": "16L", "16L": "16B", "16N": "16B"}


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F")) or _deep_colour_mode(image) is not None


def deep_values(image: Image.Image, again: Image.Image) -> Array:
    """The pixels at their full depth. `again` is the same file, opened a second time."""
    if (mode := _deep_colour_mode(image)) is None:
        return np.asarray(image, np.float32)
    # Pillow keeps only the high byte of a colour. Told the opposite byte order, it keeps the low.
    other = mode[:-3] + _OTHER_BYTE[mode[-3:]]
    again.tile = [  # type: ignore[attr-defined]
        tile._replace(args=other if isinstance(tile.args, str) else (other, *tile.args[1:]))
        for tile in again.tile  # type: ignore[attr-defined]
    ]
    return np.asarray(256 * np.asarray(image, np.float32) + np.asarray(again))[..., :3]


def sample_of(values: Array) -> Array:
    """Some of an image's finite values, with its lowest and highest."""
    finite = values[np.isfinite(values)]
    if len(finite) <= _SAMPLED_VALUES:
        return finite
    return np.append(
        np.random.default_rng(0).choice(finite, _SAMPLED_VALUES), [finite.min(), finite.max()]
    )


def range_of(samples: Sequence[Array]) -> PixelRange:
    """From the lowest value to the highest, without those that lie far out.

    Such are hot and dead pixels, saturated patches, and codes for "no data".
    """
    values = np.sort(np.concatenate(samples).astype(float))
    if not len(values) or values[0] == values[-1]:
        return 0, 65535
    inner = values[(values > values[0]) & (values < values[-1])]
    low, high = np.quantile(inner, [_OUTLYING, 1 - _OUTLYING]) if len(inner) else (0, 0)
    reach = 3 * (high - low) if len(np.unique(inner)) >= _FEWEST_LEVELS and high > low else np.inf
    near = values[(values >= low - reach) & (values <= high + reach)]
    margin = 0.1 * (near[-1] - near[0])  # So that what was left out still stands out.
    return float(max(values[0], near[0] - margin)), float(min(values[-1], near[-1] + margin))


def stretched(values: Array, pixel_range: PixelRange) -> Array:
    low, high = pixel_range
    scaled = (np.asarray(values, np.float32) - low) * (255 / (high - low))
    return np.asarray(np.clip(np.round(np.nan_to_num(scaled)), 0, 255), np.uint8)


def full_range(values: Array, is_float: bool) -> PixelRange:
    """The range of the file's type, for a model that saved none."""
    tops = (1, 255, 65535) if is_float else (65535,)
    return 0, next((top for top in tops if np.nan_to_num(values).max() <= top), 65535)


def _deep_colour_mode(image: Image.Image) -> str | None:
    """How the file stores 16-bit colours, if it does and has not been decoded yet."""
    for tile in getattr(image, "tile", [])[:1]:
        mode = tile.args if isinstance(tile.args, str) or not tile.args else tile.args[0]
        if isinstance(mode, str) and mode.startswith("RGB") and mode[-3:] in _OTHER_BYTE:
            return mode
    return None
