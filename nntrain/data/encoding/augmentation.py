"""Random changes to training images, which make a small data set go further."""

import numpy as np

from nntrain.core.options import Options, option
from nntrain.core.types import Array, Shape
from nntrain.engine.kernels import kernel


class Augmentation(Options):
    """Applied to each training image anew at each step, and never in validation or prediction."""

    flip: bool = option(False, "Mirror half the images left to right.")
    shift: int = option(0, "Move by up to this many pixels each way; edges repeat.", ge=0, le=4096)
    cutout: int = option(0, "Blank a square of this side, with the mean colour.", ge=0, le=4096)

    def is_active(self) -> bool:
        return bool(self.flip or self.shift or self.cutout)

    def apply(self, batch: Array, shape: Shape, rng: "np.random.Generator") -> None:
        """`shape` is one image's: height, width and, if there are several, channels."""
        images = batch.reshape(len(batch), shape[0], shape[1], -1)
        _augment(images, rng.random((len(batch), 5)), self.flip, self.shift, self.cutout)


@kernel
def _augment(images: Array, draws: Array, flip: bool, shift: int, cutout: int) -> None:
    _, height, width, channels = images.shape
    original = np.empty(height * width * channels, images.dtype)
    offsets = np.empty(width * channels, np.uint64)
    for n in range(len(images)):
        mirrored = flip and draws[n, 0] < 0.5
        down = int(draws[n, 1] * (2 * shift + 1)) - shift
        right = int(draws[n, 2] * (2 * shift + 1)) - shift
        for j in range(width):
            column = min(max((width - 1 - j if mirrored else j) - right, 0), width - 1)
            for c in range(channels):
                offsets[j * channels + c] = column * channels + c
        flat = images[n].ravel()
        for k in range(len(flat)):
            original[k] = flat[k]
        for i in range(height):
            at = np.uint64(min(max(i - down, 0), height - 1) * len(offsets))
            to = np.uint64(i * len(offsets))
            for k in range(np.uint64(len(offsets))):
                flat[to + k] = original[at + offsets[k]]
        top = int(draws[n, 3] * height) - cutout // 2
        left = int(draws[n, 4] * width) - cutout // 2
        for i in range(max(top, 0), min(top + cutout, height)):
            for k in range(max(left, 0) * channels, min(left + cutout, width) * channels):
                flat[i * len(offsets) + k] = 0
