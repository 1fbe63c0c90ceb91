"""Finding photos that are copies of each other, but resized, saved again or mirrored."""

import numpy as np

from nntrain.core.types import Array
from nntrain.data.copies import FEW_ROWS

_SIDE, _CORRELATION = 16, 0.99
_MOST_IMAGES, _IMAGES_AT_ONCE = 10_000, 500


def near_copies(images: Array) -> Array:
    """For each image, the first whose grey thumbnail is nearly the same.

    An image that is like many others is no copy, as with the pictures of a fixed camera.
    """
    first = np.arange(len(images))
    if len(images) > _MOST_IMAGES or min(images.shape[1:3]) < 2 * _SIDE:
        return first
    starts = range(0, len(images), _IMAGES_AT_ONCE)
    small = np.concatenate([_thumbnails(images[at : at + _IMAGES_AT_ONCE]) for at in starts])
    plain, mirrored = (own.reshape(len(images), -1) for own in (small, small[:, :, ::-1]))
    for at in starts:
        some = plain[at : at + _IMAGES_AT_ONCE]
        alike = np.maximum(some @ plain.T, some @ mirrored.T) > _CORRELATION
        counts = alike.sum(axis=1)
        rows = np.flatnonzero((counts > 1) & (counts <= FEW_ROWS))
        first[at + rows] = alike[rows].argmax(axis=1)
    return np.asarray(first[first])


def _thumbnails(images: Array) -> Array:
    """Each has a mean of 0 and a length of 1."""
    small: Array = images.mean(axis=3, dtype=np.float32)
    for axis in 1, 2:
        edges = np.linspace(0, small.shape[axis], _SIDE + 1).round().astype(int)
        sums = np.add.reduceat(small, edges[:-1], axis)
        small = sums / np.expand_dims(np.diff(edges).astype(np.float32), 2 - axis)
    small -= small.mean(axis=(1, 2), keepdims=True)
    return np.asarray(small / np.maximum(np.linalg.norm(small, axis=(1, 2), keepdims=True), 1e-3))
