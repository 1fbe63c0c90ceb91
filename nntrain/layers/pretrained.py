"""A stack whose first weights come from a published checkpoint."""

from typing import Any

from pydantic import TypeAdapter, model_validator

from nntrain.core.options import Options, Size, option
from nntrain.core.types import Shape
from nntrain.layers.base import Plan, Stack
from nntrain.layers.sequence import Sequence


class Published(Options):
    """A published network."""

    name: str = option(..., "A name on the Hugging Face hub, or a folder.", min_length=1)
    size: Size | None = option(
        None,
        "The size to which images are resized, or the most tokens that are read of a text. By "
        "default it follows the checkpoint and the data.",
    )
    revision: str | None = option(None, "A commit, branch or tag on the hub. A run records it.")
    checksum: str | None = option(None, "The SHA-256 that its weights must have. A run records it.")


class Pretrained(Sequence, Published):
    """y = a published network of x, built from nntrain's own layers. It must come first.

    An image encoder takes pixels, and a text encoder tokens; both give one vector for each sample.
    A language model gives logits for each step or, if a dense layer follows, its last vectors.
    """

    frozen: bool = option(True, "Set it to false to fine-tune all the layers.")
    unfreeze: int | None = option(None, "Fine-tune only this many of the last blocks.", gt=0)
    rate: float = option(0.02, "Its learning rate, as a share of the optimizer's.", gt=0)
    layers: Stack = option(
        (), "Filled in from the checkpoint.", exclude_if=lambda layers: not layers
    )

    @model_validator(mode="before")
    @classmethod
    def _unfreezing_is_not_frozen(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("unfreeze") is None:
            return given
        if TypeAdapter(bool).validate_python(given.get("frozen", False)):
            raise ValueError("has both unfreeze and frozen: true. Remove one.")
        return {**given, "frozen": False}

    def plan(self, shape: Shape) -> Plan:
        if not self.layers:
            raise ValueError("must be the first layer of a config's model. Move it there.")
        return super().plan(shape)

    def index_limit(self) -> int | None:
        return self.layers[0].index_limit() if self.layers else None

    def padding_token(self) -> int | None:
        return self.layers[0].padding_token() if self.layers else None

    @classmethod
    def examples(cls) -> list[tuple[dict[str, Any], Shape]]:
        layers = [{"type": "dense", "units": 4}, "tanh"]
        return [({"name": "example", "frozen": False, "layers": layers}, (7,))]
