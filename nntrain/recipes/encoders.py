"""The default encoders, and getting hold of them."""

from nntrain.core.errors import InputError
from nntrain.core.notices import notices
from nntrain.layers import Pretrained
from nntrain.pretrained import Blueprint

IMAGE_ENCODER = "facebook/dinov2-small"
TEXT_ENCODER = "intfloat/e5-small-v2"
QUICK_TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
LARGER = {
    IMAGE_ENCODER: ("facebook/dinov2-base", 4.0),
    TEXT_ENCODER: ("intfloat/e5-base-v2", 4.0),
    QUICK_TEXT_ENCODER: (TEXT_ENCODER, 2.0),
}
"""What more time is spent on, and how many times as long that takes."""


def fetched(name: str, instead: str) -> Blueprint | None:
    """None if it cannot be had. `instead` says what happens then."""
    try:
        blueprint = Blueprint(Pretrained(name=name))
        blueprint.fetch()
    except InputError as error:
        notices.warning(f"{error} Without it, {instead}.")
        return None
    return blueprint


def note_unused(instead: str) -> None:
    notices.info(f"No pretrained encoder is used, as data.pretrained is false: {instead}.")
