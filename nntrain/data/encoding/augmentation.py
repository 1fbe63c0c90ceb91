"""Random changes to training images, which make a small data set go further."""

import numpy as np

from nntrain.core.options import Options, option
from nntrain.core.types import Array, Shape
from nntrain.engine.inputs import augment


class Augmentation(Options):
    """Applied to each training image anew at each step, and never in validation or prediction."""

    flip: bool = option(False, "Mirror half the images left to right.")
    shift: int = option(0, "Move by up to this many pixels each way; edges repeat.", ge=0, le=4096)
    cutout: int = option(0, "Blank a square of this side, with the mean colour.", ge=0, le=4096)

    def is_active(self) -> bool:
        return bool(self.flip or self.shift or self.cutout)

    def apply(self, batch: Array, shape: Shape, rng: np.random.Generator) -> None:
        """Change `batch` in place. `shape` is one image's height, width and any channels."""
        height, width = shape[:2]
        images = batch.reshape(len(batch), height, width, -1)
        flips, downs, rights, tops, lefts = rng.random((len(batch), 5)).T[:, :, None]
        rows, columns = np.arange(height), np.arange(width)

        # For each image, find the row and the column that each pixel is copied from.
        down = (downs * (2 * self.shift + 1)).astype(int) - self.shift
        right = (rights * (2 * self.shift + 1)).astype(int) - self.shift
        mirrored = np.where(self.flip & (flips < 0.5), columns[::-1], columns)
        from_rows = np.clip(rows - down, 0, height - 1)
        from_columns = np.clip(mirrored - right, 0, width - 1)
        each = np.arange(len(batch))[:, None, None]
        images[...] = images[each, from_rows[:, :, None], from_columns[:, None, :]]

        top = (tops * height).astype(int) - self.cutout // 2
        left = (lefts * width).astype(int) - self.cutout // 2
        cut_rows = (top <= rows) & (rows < top + self.cutout)
        cut_columns = (left <= columns) & (columns < left + self.cutout)
        images[cut_rows[:, :, None] & cut_columns[:, None, :]] = 0

    def apply_fast(self, batch: Array, shape: Shape, rng: np.random.Generator) -> None:
        """Do what `apply` does, with a kernel."""
        images = batch.reshape(len(batch), shape[0], shape[1], -1)
        augment(images, rng.random((len(batch), 5)), self.flip, self.shift, self.cutout)
