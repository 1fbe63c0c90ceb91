"""Filling in a `pretrained` layer from its checkpoint."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Literal, NamedTuple

from nntrain.core.errors import InputError, Key, SettingError
from nntrain.core.options import Size, height_and_width
from nntrain.core.types import Array, Shape
from nntrain.core.wording import quoted, spell_shape
from nntrain.data.formats.text import Tokenizer
from nntrain.layers import Pretrained, Sequence
from nntrain.network.planning import plan_stack
from nntrain.pretrained import bert, gpt2, pixels, resnet, vit
from nntrain.pretrained.checkpoint import Checkpoint
from nntrain.pretrained.pieces import Piece, Stages, numbered


class Family(NamedTuple):
    takes: Literal["images", "text", "language"]
    build: Callable[[Checkpoint, Shape], Stages]
    most_tokens: Callable[[Checkpoint], int] = lambda _: 0


FAMILIES = {
    **dict.fromkeys(["dinov2", "vit"], Family("images", vit.build)),
    **dict.fromkeys(["resnet", *resnet.TIMM_MODELS], Family("images", resnet.build)),
    **dict.fromkeys(
        ["bert", "distilbert", "roberta", "xlm-roberta"],
        Family("text", bert.build, bert.most_tokens),
    ),
    "gpt2": Family("language", gpt2.build, gpt2.most_tokens),
}
"""By the `model_type` in a config.json or, for timm, its `architecture`."""


class Blueprint:
    """The checkpoint that a layer names. Its weights are fetched only when they are needed."""

    def __init__(self, layer: Pretrained, place: Key = ("model", 0)) -> None:
        """`place` is where the config names it."""
        self.layer, self.place = layer, place
        self.checkpoint = Checkpoint(layer.name, layer.revision)
        config = self.checkpoint.config
        kind = str(config.get("model_type") or config.get("architecture") or "unknown")
        if kind not in FAMILIES:
            raise InputError(
                f"{layer.name}: is of the family {quoted(kind)}, which nntrain cannot build. "
                "Choose a DINOv2, ViT, ResNet, BERT, RoBERTa, DistilBERT or GPT-2."
            )
        self.family = FAMILIES[kind]

    def fetch(self) -> None:
        """Get all its files now, and see that they are whole."""
        self.checkpoint.require_whole()
        if self.family.takes == "images":
            self.checkpoint.settings("preprocessor_config.json")
        else:
            self.checkpoint.path("tokenizer.json")
            self.checkpoint.settings("1_Pooling/config.json")
            self.family.most_tokens(self.checkpoint)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer.of(self.checkpoint.path("tokenizer.json"))

    @property
    def most_tokens(self) -> int:
        with self._making_sense():
            return self.family.most_tokens(self.checkpoint)

    def token_limit(self) -> int | None:
        """The layer's `size`, for a text."""
        size = self.layer.size
        if isinstance(size, tuple) or not 3 <= (size or 3) <= self.most_tokens:
            message = f"must be a number of tokens from 3 to {self.most_tokens:,}. Change it."
            raise SettingError(message, (*self.place, "size"))
        return size

    def image_size(self, shape: Shape, side: int | None = None) -> tuple[int, int]:
        """The size for images of `shape`: the layer's, or one of about the area of a square."""
        size, patch = self.layer.size, self.checkpoint.config.get("patch_size", 1)
        with self._making_sense():
            if size is None:
                return pixels.size_like(shape, side or pixels.usual_side(self.checkpoint), patch)
            height, width = height_and_width(size)
            if height % patch or width % patch:
                message = f"must be a multiple of its patches of {patch} pixels. Change it."
                raise SettingError(message, (*self.place, "size"))
        return height, width

    def built(
        self, shape: Shape, size: Size | None = None, white: float = 255, logits: bool = True
    ) -> tuple[Pretrained, dict[str, Array]]:
        """The layer for samples of `shape`, and its weights, named as in a stack that it begins.

        `white` is the brightest pixel. Without `logits`, a language model's last layer is left out.
        """
        layer, checkpoint, start = self.layer, self.checkpoint, []
        if layer.checksum not in (None, checkpoint.checksum):
            raise InputError(
                f"{layer.name}: its weights have changed, and do not match the checksum. Restore "
                "them, or remove the checksum and start a new run."
            )
        with self._making_sense():
            inner_shape = shape
            if self.family.takes == "images":
                inner_shape = size = size if isinstance(size, tuple) else self.image_size(shape)
                start = pixels.preparing(checkpoint, shape, size, white)
            stem, blocks, end = self.family.build(checkpoint, inner_shape)
        if (layer.unfreeze or 0) > len(blocks):
            message = f"is more than its {len(blocks)} blocks. Lower it."
            raise SettingError(message, (*self.place, "unfreeze"))
        if self.family.takes == "language" and not logits:
            end = end[:-1]
        still = len(blocks) - layer.unfreeze if layer.unfreeze else -1
        parts = [_frozen(piece) if layer.unfreeze else piece for piece in (*start, *stem)]
        for index, block in enumerate(blocks):
            inner = tuple(piece.layer for piece in block)
            parts.append(Piece(Sequence(layers=inner, frozen=index < still), numbered(block)))
        # A language model's last layer is far larger than a few of its blocks.
        parts += [_frozen(p) if layer.unfreeze and index else p for index, p in enumerate(end)]
        found = {
            "name": str(checkpoint.files.folder or layer.name),
            "revision": checkpoint.files.revision,
            "checksum": checkpoint.checksum,
            "size": size,
            "layers": tuple(piece.layer for piece in parts),
        }
        filled, weights = layer.model_copy(update=found), numbered(parts, "0.")
        self._require_fit(filled, shape, weights)
        return filled, weights

    def _require_fit(self, layer: Pretrained, shape: Shape, weights: dict[str, Array]) -> None:
        try:
            plan = plan_stack([layer], shape)
        except SettingError as error:
            raise InputError(f"{layer.name}: cannot be built, as its {error.message}") from error
        for prefix, part, _ in plan.walk():
            for name, param in part.plan.params.items():
                found = weights.get(f"{prefix}.{name}")
                if found is not None and found.shape != param.shape:
                    raise InputError(
                        f"{layer.name}: has {spell_shape(found.shape)} values for a "
                        f"{part.layer.type_name()}'s {name}, which needs "
                        f"{spell_shape(param.shape)}. Use a whole checkpoint."
                    )

    @contextmanager
    def _making_sense(self) -> Iterator[None]:
        """A checkpoint is input, so a setting or a tensor of the wrong form is its fault."""
        try:
            yield
        except InputError:
            raise
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
            cause = str(error).partition("\n")[0][:100]
            raise InputError(
                f"{self.layer.name}: its settings and tensors do not make a network of its family "
                f"({cause}). Use a whole checkpoint."
            ) from error


def _frozen(piece: Piece) -> Piece:
    return Piece(piece.layer.model_copy(update={"frozen": True}), piece.weights)
