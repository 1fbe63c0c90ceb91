"""Which encoder each of a table's text and image columns gets by default."""

from typing import Any

import numpy as np

from nntrain.core.notices import notices
from nntrain.core.types import Array
from nntrain.core.wording import listed, quoted
from nntrain.data.dataset import subsample
from nntrain.data.inputs import ImageInput
from nntrain.data.options import DataOptions
from nntrain.features.pixels import files_in
from nntrain.recipes import encoders, photos
from nntrain.recipes.base import between

_CHARACTERS_IN_A_TOKEN = 4
_BY_NGRAMS = "text is learned from its n-grams alone"


def for_texts(texts: dict[str, Array], options: DataOptions) -> dict[str, Any]:
    if texts and not options.pretrained:
        encoders.note_unused(_BY_NGRAMS)
        return {}
    lengths = {}
    for name, cells in texts.items():
        if _is_in_latin_letters(cells):
            lengths[name] = (
                np.array([len(text) for text in set(cells)]) / _CHARACTERS_IN_A_TOKEN + 2
            )
        else:
            notices.info(
                f"Column {quoted(name)} is not in Latin letters, so {_BY_NGRAMS}. For an "
                "encoder of its language, set data.encoders."
            )
    if not lengths:
        return {}
    # From the best to the cheapest: an encoder, the tokens that it reads of a text, and of all.
    choices = (
        (encoders.TEXT_ENCODER, 256, 1_000_000),
        (encoders.QUICK_TEXT_ENCODER, 128, 2_000_000),
        (encoders.QUICK_TEXT_ENCODER, 32, 2_000_000),
    )
    for encoder, limit, most in choices:
        if sum(np.minimum(own, limit).sum() for own in lengths.values()) <= most:
            if (blueprint := encoders.fetched(encoder, _BY_NGRAMS)) is None:
                return {}
            limit = min(limit, blueprint.most_tokens)
            sizes = {name: between(32, 2 * own.max(), limit) for name, own in lengths.items()}
            return {name: {"name": encoder, "size": size} for name, size in sizes.items()}
    notices.info(
        f"There is so much in {listed(lengths)} that an encoder would take long, so {_BY_NGRAMS}. "
        "To use one anyway, set data.encoders."
    )
    return {}


def _is_in_latin_letters(texts: Array) -> bool:
    """Whether nearly all its letters are ASCII. A few accents do the encoder little harm."""
    sample = "".join(text[:200] for text in texts[subsample(np.arange(len(texts)), 500)])
    letters = [letter.isascii() for letter in sample if letter.isalpha()]
    return sum(letters) >= 0.8 * len(letters)


def for_images(images: dict[str, Array], options: DataOptions) -> dict[str, Any]:
    typical = {n: ImageInput.typical(n, files_in(cells), options) for n, cells in images.items()}
    wanting = [
        image
        for name, image in typical.items()
        if not photos.are_many_thumbnails(image, len(set(images[name])))
    ]
    if wanting and not options.pretrained:
        encoders.note_unused(photos.FROM_SCRATCH)
        return {}
    name = encoders.IMAGE_ENCODER
    if not wanting or (blueprint := encoders.fetched(name, photos.FROM_SCRATCH)) is None:
        return {}
    sizes = {image.name: blueprint.image_size(image.shape, photos.SIDE) for image in wanting}
    return {column: {"name": name, "size": list(size)} for column, size in sizes.items()}
