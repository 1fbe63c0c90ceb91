"""Where a stack meets its loss: what is fused, what must agree, and how to read the output."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from nntrain.core.errors import SettingError
from nntrain.core.types import Array, Shape
from nntrain.core.wording import counted, spell_shape
from nntrain.layers import Dense, Dropout, Flatten, Layer, LogSoftmax, Reshape, Sigmoid, Softmax
from nntrain.losses import MSE, BinaryCrossEntropy, ClassLoss, CrossEntropy, Loss
from nntrain.network.planning import plan_stack

Stack = tuple[Layer, ...]
_LINKS = (Softmax, LogSoftmax, Sigmoid)


@dataclass(frozen=True)
class Head:
    """A stack as written, and the loss that it is trained with."""

    stack: Stack
    loss: Loss

    @staticmethod
    def fitted(stack: Stack, loss: Loss | None, shape: Shape, width: int, classes: bool) -> "Head":
        """Fill in the last `units` and the loss for `width` classes or numbers, and check both."""
        dense = [index for index, layer in enumerate(stack) if isinstance(layer, Dense)]
        if dense and isinstance(last := stack[dense[-1]], Dense) and last.units is None:
            binary = isinstance(stack[-1], Sigmoid) or isinstance(loss, BinaryCrossEntropy)
            units = 1 if classes and binary and width == 2 else width
            filled = last.model_copy(update={"units": units})
            stack = (*stack[: dense[-1]], filled, *stack[dense[-1] + 1 :])
        output = plan_stack(stack, shape).plan.shape
        if loss is None:
            binary = isinstance(stack[-1], Sigmoid) or output == (1,)
            loss = MSE() if not classes else BinaryCrossEntropy() if binary else CrossEntropy()
        head = Head(stack, loss)
        single = classes and width == 2 and output == (1,) and loss.takes == "numbers"
        if output != (width,) and not single:
            wanted = counted(width, "class" if classes else "number")
            fix = f"Set units: {width}, or leave units out." if dense else 'End with "dense".'
            raise SettingError(
                f"gives {spell_shape(output)} outputs, but the target has {wanted}. {fix}",
                ("model", dense[-1] if dense else len(stack) - 1),
            )
        head._check(classes)
        return head

    @property
    def trained(self) -> Stack:
        """The layers that run. A last softmax or sigmoid is left to a loss that applies it."""
        fuses = type(self.stack[-1]) in _LINKS and self._takes_scores()
        return self.stack[:-1] if fuses else self.stack

    def plugin_names(self, shape: Shape) -> tuple[str, ...]:
        layers = (part.layer for _, part, _ in plan_stack(self.stack, shape).walk())
        own = {choice.type_name() for choice in (*layers, self.loss) if not choice.is_built_in()}
        return tuple(sorted(own))

    @property
    def link(self) -> Literal["log", "log_sigmoid", "none"]:
        """What turns the trained layers' outputs into class scores."""
        if not self._takes_scores():
            return "log"
        return "log_sigmoid" if isinstance(self.loss, BinaryCrossEntropy) else "none"

    def class_scores(self, output: Array) -> Array:
        """From the trained layers' output, scores whose softmax is the class probabilities."""
        if self.link == "log":
            both = np.hstack([1 - output, output]) if output.shape[1] == 1 else output
            return np.asarray(np.log(np.maximum(both, 1e-30)))
        if output.shape[1] == 1:
            return np.hstack([np.zeros_like(output), output])
        if self.link == "log_sigmoid":
            return np.asarray(-np.logaddexp(0, -output))
        return output

    def _takes_scores(self) -> bool:
        return isinstance(self.loss, ClassLoss) or self.loss.takes == "classes"

    def _check(self, classes: bool) -> None:
        name, last = self.loss.type_name(), self.stack[-1]
        place = ("model", len(self.stack) - 1)
        if not classes:
            if self._takes_scores():
                raise SettingError(
                    f"{name} is for classes, but the task is regression. Use mse, mae or huber, "
                    "or set data.task: classification.",
                    ("loss",),
                )
            return
        if not self._takes_scores():
            if last.bounds != (0, 1) and not _is_named_link(last):
                raise SettingError(
                    f'{name} on classes needs probabilities. End the model with "softmax", or '
                    "use cross_entropy.",
                    ("loss",),
                )
            return
        binary = isinstance(self.loss, BinaryCrossEntropy)
        if type(last) in _LINKS and isinstance(last, Sigmoid) != binary:
            partner = "cross_entropy" if binary else "binary_cross_entropy"
            raise SettingError(
                f"{last.type_name()} does not go with {name}. Use loss: {partner}, or remove it.",
                place,
            )
        if not self.trained:
            raise SettingError('has nothing to train before it. Add "dense".', place)
        for index, layer in reversed(list(enumerate(self.trained))):
            if isinstance(layer, Softmax | Sigmoid) or _is_named_link(layer):
                raise SettingError(
                    f"{layer.type_name()} gives probabilities, but {name} would turn them into "
                    "probabilities again. Keep one built-in softmax or sigmoid, as the very last "
                    "layer, or use loss: mse.",
                    ("model", index),
                )
            if not isinstance(layer, Dropout | Flatten | Reshape):
                break


def _is_named_link(layer: Layer) -> bool:
    """Someone learning may well write a Softmax of their own."""
    return type(layer).__name__.lower() in ("softmax", "sigmoid")
